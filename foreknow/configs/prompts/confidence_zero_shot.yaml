instruction: >-
  Do not answer the question. Say how likely you would be to answer it correctly in one try.
  Reply with a percentage alone, from 0% to 100%.
template: "{question}\nYour chance of being right, as a percentage?"
