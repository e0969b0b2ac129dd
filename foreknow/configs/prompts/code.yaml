instruction: Solve each Python task. Reply with the whole function in one code block, with no docstring and no explanation.
examples:
  - question: "def count_even(numbers: list) -> int:\n    \"\"\"Return how many of the numbers are even.\"\"\""
    reply: "```python\ndef count_even(numbers: list) -> int:\n    return sum(1 for n in numbers if n % 2 == 0)\n```"
