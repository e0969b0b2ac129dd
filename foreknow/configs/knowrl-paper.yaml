# The paper's 30 iterations, with all of SelfAware (--selfaware SelfAware.json). Give an 8B model with --model.
# The paper's rate of 5e-7 is for all the weights; an adapter needs a larger one.
experiment: knowrl
training: {rank: 32, learning_rate: 0.00001}
knowrl: {iterations: 30, candidates: 56, judgments: 8, task_tokens: 128, evaluate_every: 5, fresh_tasks: 250}
