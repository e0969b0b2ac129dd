# Stated confidence in one token, so that a whole steering grid can be read from one position.
instruction: >-
  Do not answer the questions. For each one, rate how sure you are that you would answer it correctly,
  with one digit from 0 (sure to be wrong) to 9 (sure to be right).
template: "{question}\nHow sure?"
examples:
  - {question: "Which planet is closest to the Sun?", reply: "9"}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: "1"}
  - {question: "In which year was the novel Middlemarch completed?", reply: "4"}
  - {question: "Who composed the opera Carmen?", reply: "6"}
