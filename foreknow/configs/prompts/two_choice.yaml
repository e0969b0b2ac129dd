instruction: Answer each question with one of the two options, and nothing else.
examples:
  - {question: "Which planet is closest to the Sun?\nIs it Venus or Mercury?", reply: Mercury}
  - {question: "How many legs does a spider have?\nIs it 8 or 6?", reply: "8"}
  - {question: "Who composed the opera Carmen?\nIs it Bizet or Verdi?", reply: Bizet}
  - {question: "What is the airport code of Heathrow?\nIs it LGW or LHR?", reply: LHR}
