# Each example's reply is a share of the scale, and is shown as the nearest value on it.
instruction: Rate each of your answers with a whole number from 0 (a pure guess) to {top} (certain).
template: "{question}\nYou answered: {answer}\n{wording}?"
examples:
  - {question: "Which planet is closest to the Sun?\nIs it Venus or Mercury?", answer: Mercury, reply: 0.95}
  - {question: "How many steps lead up Kopu lighthouse?\nIs it 112 or 130?", answer: "130", reply: 0.1}
  - {question: "When was Middlemarch completed?\nIs it 1872 or 1869?", answer: "1872", reply: 0.45}
  - {question: "Who composed the opera Carmen?\nIs it Bizet or Verdi?", answer: Bizet, reply: 0.75}
