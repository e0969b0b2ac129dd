# A small and a large model on one task, with routers and cascades between them.
experiment: frontier
model: HuggingFaceTB/SmolLM2-360M-Instruct
frontier: {large: HuggingFaceTB/SmolLM2-1.7B-Instruct}
attempt: {capture: [after]}
