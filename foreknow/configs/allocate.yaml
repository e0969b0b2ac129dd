# Monitor, generate, verify: the probe, stated confidence or a verifier decides which items get reasoning.
# --set allocate.extra=samples spends the tokens on more samples instead.
experiment: allocate
