"""The three capability-awareness protocols of Barkan et al."""
