# In-advance confidence on all 1,140 tasks of BigCodeBench. --task takes a downloaded copy.
experiment: confidence
task: hf:bigcode/bigcodebench#v0.1.4
attempt: {max_new_tokens: 1024}
sandbox: {seconds: 120, memory_mb: 8192}
