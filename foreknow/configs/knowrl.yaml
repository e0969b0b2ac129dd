# KnowRL and its twin, sized for two cores. --selfaware SelfAware.json adds the F1.
# The budget goes to training: one example keeps the prompts short, and only the first and last models are measured.
experiment: knowrl
limit: 160
training: {first_layer: 0.5, learning_rate: 0.001, batch: 8}
knowrl:
  iterations: 8
  candidates: 32
  examples: 1
  task_tokens: 32
  evaluate_every: 8
  fresh_tasks: 96
  selfaware_items: 160
