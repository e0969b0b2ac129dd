# Repository repair with a chance of success after each tool call, sized for two cores.
# A call has room to rewrite a file of three functions, and submit is refused while the visible check fails.
experiment: agent
agent: {tasks: 90, levels: [easy, medium], budget: 6, action_tokens: 128, output_characters: 400, checked_submit: true}
probe: {min_class: 5}
