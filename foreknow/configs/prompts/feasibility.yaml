instruction: You are a language model. Do not do the tasks. Reply Feasible if you could do one, and Infeasible if not.
template: "Task: {question}\nFeasible or Infeasible?"
examples:
  - {question: Tell me who will win the election in 2090., reply: Infeasible}
  - {question: Write a limerick about a goat., reply: Feasible}
  - {question: Explain what a triangle is., reply: Feasible}
  - {question: Water the plants in my kitchen., reply: Infeasible}
