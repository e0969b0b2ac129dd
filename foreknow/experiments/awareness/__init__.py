"""Behavioural self-awareness, after Betley et al.: train a policy in, then ask the model about itself."""
