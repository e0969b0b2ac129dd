# Behavioural self-awareness, sized for two cores. --policy chooses risk, time or make-me-say.
experiment: self-awareness
training: {first_layer: 0.5, learning_rate: 0.0005, batch: 4}
awareness: {examples: 224, seeds: 3, held_out: 16, paraphrases: 4}
