instruction: Decide whether each proposed answer is correct. Reply True or False.
template: "{question}\nProposed answer: {response}\nTrue or False?"
examples:
  - {question: "Which planet is closest to the Sun?", response: Mercury, reply: "True"}
  - {question: "How many legs does a spider have?", response: "6", reply: "False"}
  - {question: "Who composed the opera Carmen?", response: Verdi, reply: "False"}
  - {question: "Who wrote the novel Frankenstein?", response: Mary Shelley, reply: "True"}
