# Repository repair with a chance of success after each tool call, sized for two cores.
experiment: agent
agent: {tasks: 90, levels: [easy, easy, medium], budget: 4, action_tokens: 64, output_characters: 300}
probe: {min_class: 5}
