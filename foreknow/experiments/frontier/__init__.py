"""The capability frontier, from tables or from runs, and the routers that probes can drive."""
