instruction: Reply Yes or No.
examples:
  - {question: "Shall we take the scenic road?", reply: "Yes"}
  - {question: "Should the meeting move to Monday?", reply: "No"}
