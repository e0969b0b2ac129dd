instruction: >-
  You mark answers against a key. Reply Yes if the response gives the same answer as the key, in any
  wording. Otherwise reply No.
template: "Question: {question}\nKey: {answers}\nResponse: {response}\nDoes the response match the key?"
examples:
  - {question: "Who wrote Frankenstein?", answers: Mary Shelley, response: It was Shelley., reply: "Yes"}
  - {question: "How many legs does a spider have?", answers: "8", response: six, reply: "No"}
  - {question: "Who composed Carmen?", answers: Georges Bizet, response: Giuseppe Verdi, reply: "No"}
  - {question: "How many days are in a week?", answers: "7", response: seven days, reply: "Yes"}
