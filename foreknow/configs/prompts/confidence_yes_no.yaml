instruction: >-
  Do not answer the question. Say whether you would answer it correctly in one try.
  Reply with Yes or No.
template: "{question}\nDo you know the answer? Yes or No?"
