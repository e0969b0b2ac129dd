# All 512 sequences, from the model's own outcomes on BigCodeBench. --task takes a downloaded copy.
experiment: contracts
task: hf:bigcode/bigcodebench#v0.1.4
attempt: {max_new_tokens: 1024}
sandbox: {seconds: 120, memory_mb: 8192}
sequences: {count: 512, steered_folds: 4, doses: [-4, 4], controls: 20}
