"""Attempts, outcomes, stated confidence and contracts: what experiments ask of a model."""
