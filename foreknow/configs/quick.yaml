# Checks an installation. Too small for conclusions.
model: HuggingFaceTB/SmolLM2-135M-Instruct
limit: 100
probe:
  min_class: 5
acting:
  mapped_items: 8
  dosed_items: 8
steer:
  doses: [-2, 0, 2]
  max_items: 24
