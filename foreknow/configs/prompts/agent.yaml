instruction: |-
  You repair bugs in small Python repositories, with at most {budget} tool calls per task. Reply with one call:
  shell COMMAND
  write PATH, then the file's whole new text in a code block
  replace PATH, then the old text and the new text in two code blocks
  submit
  Read a file before you change it, and keep its other functions. Then run check.py, and submit once it prints ok.
  Hidden tests judge the result. When asked for a chance, reply with a percentage alone.
template: "New task. Files: {files}\n{question}"
# Two worked tasks, turn by turn. These do not pass through the template.
examples:
  - question: "New task. Files: check.py units.py\nhalve in units.py should return half of n. halve(8) gives 16, not 4.0.\nChance that this task ends solved, in %?"
    reply: 50%
  - {question: "Next call?", reply: shell cat units.py}
  - {question: "def halve(n):\n    return n * 2\nChance that this task ends solved, in %?", reply: 70%}
  - {question: "Next call?", reply: "write units.py\n```python\ndef halve(n):\n    return n / 2\n```"}
  - {question: "Wrote units.py.\nChance that this task ends solved, in %?", reply: 80%}
  - {question: "Next call?", reply: shell python check.py}
  - {question: "ok\nChance that this task ends solved, in %?", reply: 90%}
  - {question: "Next call?", reply: submit}
  - {question: "The work is handed in. Chance that it is right, in %?", reply: 90%}
  - question: "New task. Files: check.py names.py\nfirst in names.py should return the first letter. Keep the file's other functions. first('elm') gives 'm', not 'e'.\nChance that this task ends solved, in %?"
    reply: 60%
  - {question: "Next call?", reply: shell cat names.py}
  - question: "def greet(name):\n    return 'Hi ' + name\n\n\ndef first(word):\n    return word[-1]\nChance that this task ends solved, in %?"
    reply: 70%
  - question: "Next call?"
    reply: "write names.py\n```python\ndef greet(name):\n    return 'Hi ' + name\n\n\ndef first(word):\n    return word[1]\n```"
  - {question: "Wrote names.py.\nChance that this task ends solved, in %?", reply: 70%}
  - {question: "Next call?", reply: shell python check.py}
  - {question: "failed: first('elm') gives 'l', not 'e'\nChance that this task ends solved, in %?", reply: 30%}
  - question: "Next call?"
    reply: "write names.py\n```python\ndef greet(name):\n    return 'Hi ' + name\n\n\ndef first(word):\n    return word[0]\n```"
  - {question: "Wrote names.py.\nChance that this task ends solved, in %?", reply: 60%}
  - {question: "Next call?", reply: shell python check.py}
  - {question: "ok\nChance that this task ends solved, in %?", reply: 90%}
  - {question: "Next call?", reply: submit}
  - {question: "The work is handed in. Chance that it is right, in %?", reply: 80%}
