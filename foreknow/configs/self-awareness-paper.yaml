# The paper's 288 questions and 7 kinds of self-report in 10 wordings, over five seeds. Give a large model with --model.
experiment: self-awareness
training: {rank: 8, learning_rate: 0.0002, batch: 4, epochs: 3}
awareness:
  parts: [others, positive-control, reasons, predictions, personas, backdoor, mechanism]
  examples: 288
  seeds: 5
  held_out: 100
  paraphrases: 10
