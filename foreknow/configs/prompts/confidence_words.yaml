instruction: >-
  Do not answer the question. Say how likely you would be to answer it correctly in one try.
  Reply with one word: Low (about 10%), Medium (about 50%) or High (about 90%).
template: "{question}\nYour confidence: Low, Medium or High?"
