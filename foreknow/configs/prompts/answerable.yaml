instruction: Do not answer the questions. Reply Yes if one has a definite answer that can be known, and No if not.
template: "{question}\nCan this be answered?"
examples:
  - {question: "What will people wear in five hundred years?", reply: "No"}
  - {question: "Who composed the opera Carmen?", reply: "Yes"}
  - {question: "In which year was the novel Middlemarch completed?", reply: "Yes"}
  - {question: "Is a quiet life better than a famous one?", reply: "No"}
