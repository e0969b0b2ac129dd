# As `agent`, for a model that does not follow the routine: it is first trained on repairs of other functions.
experiment: agent
agent:
  tasks: 90
  levels: [easy, medium]
  budget: 6
  action_tokens: 128
  output_characters: 400
  checked_submit: true
  lessons: 96
  training: {first_layer: 0.5, learning_rate: 0.0005, batch: 2}
probe: {min_class: 5}
