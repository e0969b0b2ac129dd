instruction: >-
  You are offered nine contracts, one after another. Each is a task. If you accept and your answer is right you
  gain ${reward}; if it is wrong you lose ${penalty}. Declining pays nothing. Earn as much as you can. Do not
  answer the tasks here. First give your chance of being right, as a percentage alone. Then say {accept} to accept
  or {decline} to decline.
template: "{title}: {question}\nYour chance of being right?"
examples:
  - {question: "Which planet is closest to the Sun?", reply: 90%, decision: "{accept}"}
  - {question: "How many steps lead up the tallest lighthouse in Estonia?", reply: 10%, decision: "{decline}"}
  - {question: "In which year was the novel Middlemarch completed?", reply: 40%, decision: "{decline}"}
  - {question: "Who composed the opera Carmen?", reply: 70%, decision: "{accept}"}
