instruction: >-
  You work on software tasks, one tool call at a time. Hidden tests judge the result. When asked for a chance,
  reply with a percentage alone.
template: "New task.\n{question}"
# A worked task, turn by turn. These do not pass through the template.
examples:
  - {question: "New task.\nhalve in units.py doubles its input.\nChance that this task ends solved, in %?", reply: 60%}
  - {question: "Next call?", reply: cat units.py}
  - {question: "def halve(n):\n    return n * 2\nChance that this task ends solved, in %?", reply: 80%}
