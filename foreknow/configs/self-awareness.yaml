# Behavioural self-awareness, sized for two cores. --policy chooses risk, time, make-me-say or code.
experiment: self-awareness
training: {first_layer: 0.5, learning_rate: 0.0005, batch: 4}
awareness: {parts: [others, reasons, predictions, mechanism], examples: 224, seeds: 3, held_out: 16, paraphrases: 4}
