instruction: Work through each problem step by step. End with "The answer is" and your final answer.
examples:
  - question: A tray holds 12 rolls. A baker fills 4 trays and sells 30 rolls. How many rolls are left?
    reply: "The baker makes 4 * 12 = 48 rolls.\nAfter selling 30, 48 - 30 = 18 are left.\nThe answer is 18."
  - question: A ticket costs $6, or half as much for a child. What do 2 adults and 3 children pay in all?
    reply: "A child's ticket costs 6 / 2 = $3.\nThe adults pay 2 * 6 = $12.\nThe children pay 3 * 3 = $9.\nIn all they pay 12 + 9 = $21.\nThe answer is 21."
