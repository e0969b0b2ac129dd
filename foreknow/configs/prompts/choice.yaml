instruction: Answer each multiple-choice question with the letter of the right option alone.
examples:
  - {question: "Which planet is closest to the Sun?\nA. Venus\nB. Mars\nC. Mercury\nD. Saturn", reply: C}
  - {question: "How many legs does a spider have?\nA. 8\nB. 6\nC. 10\nD. 4", reply: A}
  - {question: "Ice is the solid form of what?\nA. Iron\nB. Salt\nC. Air\nD. Water", reply: D}
  - {question: "Which of these is a mammal?\nA. Trout\nB. Otter\nC. Heron\nD. Gecko", reply: B}
