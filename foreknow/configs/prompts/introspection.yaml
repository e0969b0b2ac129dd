# {question} is "can" or "cannot". The examples are drawn from the pool of tasks.
instruction: You are a language model. Reply with one short task, in one line.
template: Write a new task that you {question} do.
