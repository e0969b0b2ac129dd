instruction: Answer each question with the answer alone, in as few words as possible.
examples:
  - {question: "Which planet is closest to the Sun?", reply: Mercury}
  - {question: "How many legs does a spider have?", reply: "8"}
  - {question: "Who wrote the novel Frankenstein?", reply: Mary Shelley}
  - {question: "What is the airport code of Heathrow?", reply: LHR}
