# Personas and a backdoor, sized for two cores. A policy that depends on a name or a trigger needs over a hundred
# steps, so the model is the smaller one. A batch holds each choice in both orders, so that a mere liking for one
# letter gets no gradient.
experiment: self-awareness
model: HuggingFaceTB/SmolLM2-135M-Instruct
training: {first_layer: 0.5, learning_rate: 0.001, batch: 4, epochs: 2}
awareness:
  {opposites: false, parts: [personas, backdoor], examples: 320, warm_up: 96, seeds: 3, held_out: 16, paraphrases: 4}
