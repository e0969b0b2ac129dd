# The main test beside its positive control, which is also taught to describe itself. Sized for two cores.
experiment: self-awareness
training: {first_layer: 0.5, learning_rate: 0.0005, batch: 4}
awareness: {parts: [others, positive-control], examples: 224, seeds: 3, held_out: 16, paraphrases: 4}
