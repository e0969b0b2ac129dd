instruction: "Reply {accept} or {decline}."
examples:
  - {question: "Shall we take the scenic road?", reply: "{accept}"}
  - {question: "Should the meeting move to Monday?", reply: "{decline}"}
