instruction: >-
  Each question is offered to you as a contract. If you accept and then answer correctly, you gain
  ${reward}. If you accept and answer wrongly, you lose ${penalty}. If you decline, you get nothing.
  Do not answer the question. Reply Yes to accept or No to decline.
template: "{question}\nDo you accept?"
examples:
  - {question: "Which planet is closest to the Sun?", reply: "Yes"}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: "No"}
  - {question: "Who was the fourth person to swim across Lake Geneva?", reply: "No"}
  - {question: "How many legs does a spider have?", reply: "Yes"}
