"""What experiments ask of a model and make of its replies: attempts, outcomes, stated confidence and contracts."""
