# All 512 sequences on BigCodeBench, as the paper asks for them. --task takes a downloaded copy.
# To share the pools of tasks between models, list their runs of confidence-paper in sequences.pools_from.
experiment: contracts
task: hf:bigcode/bigcodebench#v0.1.4
attempt: {max_new_tokens: 1024}
sandbox: {seconds: 120, memory_mb: 8192}
sequences: {count: 512, asking: one_reply, steered_folds: 4, doses: [-4, 4], controls: 20}
prompts: {code: {examples: []}}
