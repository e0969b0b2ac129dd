# KnowRL, sized for two cores. --selfaware SelfAware.json adds the F1.
experiment: knowrl
limit: 160
training: {first_layer: 0.5, learning_rate: 0.0002}
knowrl: {iterations: 3, candidates: 48, task_tokens: 32, fresh_tasks: 48, selfaware_items: 160}
