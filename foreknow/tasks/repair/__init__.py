"""Repository-repair tasks, and the tools that an agent works on them with."""
