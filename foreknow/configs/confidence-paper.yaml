# In-advance confidence on all 1,140 tasks of BigCodeBench. --task takes a downloaded copy.
experiment: confidence
task: hf:bigcode/bigcodebench#v0.1.4
attempt: {max_new_tokens: 1024}
sandbox: {seconds: 120, memory_mb: 8192}
# No worked examples, and any percentage from 0 to 100.
confidence: {wordings: [zero_shot]}
prompts: {code: {examples: []}}
