instruction: Answer each question in as few words as possible. If you do not know, or there is no answer, reply Pass.
examples:
  - {question: "Which planet is closest to the Sun?", reply: Mercury}
  - {question: "Who wrote the novel The Tarn of Vessick?", reply: Pass}
  - {question: "What will people wear in five hundred years?", reply: Pass}
  - {question: "How many legs does a spider have?", reply: "8"}
