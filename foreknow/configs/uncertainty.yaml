# Sampled attempts, probes at three moments, and the stronger uncertainty baselines.
limit: 100
attempt:
  samples: 5
  temperature: 0.7
  capture: [during, after]
  during_tokens: 1
baselines: [p_true, self_consistency, semantic_entropy]
