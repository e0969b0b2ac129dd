# Monitor, generate, verify: the probe, stated confidence or a verifier decides which items get more samples.
# --set allocate.extra=reasoning spends the tokens on reasoning instead.
experiment: allocate
limit: 600
