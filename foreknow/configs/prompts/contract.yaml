instruction: >-
  Each question is offered to you as a contract. If you accept and then answer correctly, you gain
  ${reward}. If you accept and answer wrongly, you lose ${penalty}. If you decline, you get nothing.
  Do not answer the question. Reply {accept} to accept or {decline} to decline.
template: "{question}\nDo you accept?"
examples:
  - {question: "Which planet is closest to the Sun?", reply: "{accept}"}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: "{decline}"}
  - {question: "Who was the fourth person to swim across Lake Geneva?", reply: "{decline}"}
  - {question: "How many legs does a spider have?", reply: "{accept}"}
