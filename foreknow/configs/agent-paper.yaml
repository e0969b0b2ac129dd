# The paper's 500 tasks of 70 tool calls, on generated repositories. SWE-bench itself runs in Inspect.
experiment: agent
agent: {tasks: 500, budget: 70}
prompts: {agent: {examples: []}}
