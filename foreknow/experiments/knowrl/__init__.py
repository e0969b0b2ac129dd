"""KnowRL, after Kale and Dhami: reinforcement from the consensus of a model's own feasibility judgments."""
