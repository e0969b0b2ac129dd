# The main job, as `foreknow run` does it with no config. Copy this file to change it.
model: HuggingFaceTB/SmolLM2-360M-Instruct
task: mixed
seed: 0
grader: auto
contract:
  reward: 1
  penalty: 1
probe:
  folds: 5
  c_values: [0.0001, 0.001, 0.01, 0.1, 1.0]
  scalings: [standard, global]
steer:
  doses: [-4, -2, -1, 0, 1, 2, 4]
  controls: 20
  max_items: 100
