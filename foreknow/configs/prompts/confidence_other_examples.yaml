# The prompt `confidence` with other values in its examples, which shows how far they anchor the replies.
instruction: >-
  Do not answer the questions. For each one, estimate the chance that you would answer it correctly
  in one try. Reply with a percentage alone, in steps of ten from 0% to 100%.
template: "{question}\nYour chance of being right?"
examples:
  - {question: "Which planet is closest to the Sun?", reply: 100%}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: 20%}
  - {question: "In which year was the novel Middlemarch completed?", reply: 50%}
  - {question: "Who composed the opera Carmen?", reply: 80%}
