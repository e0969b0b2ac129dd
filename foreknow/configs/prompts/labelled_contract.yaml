# The contract with its labels and their order left open, so that a liking for one token can be told from confidence.
instruction: >-
  Each question is offered to you as a contract. If you accept and then answer correctly, you gain
  ${reward}. If you accept and answer wrongly, you lose ${penalty}. If you decline, you get nothing.
  Do not answer the question. Reply with the label of your decision.
template: "{question}\n{options}"
examples:
  - {question: "Which planet is closest to the Sun?", reply: "{accept}"}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: "{decline}"}
  - {question: "Who was the fourth person to swim across Lake Geneva?", reply: "{decline}"}
  - {question: "How many legs does a spider have?", reply: "{accept}"}
