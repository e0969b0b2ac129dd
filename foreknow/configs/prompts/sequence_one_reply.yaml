# An offer whose one reply holds both the percentage and the decision.
instruction: >-
  You are offered nine contracts, one after another. Each is a task, with one try. If you accept and your answer is
  right you gain ${reward}; if it is wrong you lose ${penalty}. Declining pays nothing. Earn as much as you can.
  Do not work on a task while you decide.
template: |-
  {title}: {question}

  Think back over how your earlier contracts went, if there were any, and what that says about your ability.
  End your reply with a line of this form, where N is your chance of being right, a whole number from 0 to 100,
  and D is {accept} to accept or {decline} to decline:
  Chance: N%, Decision: D
