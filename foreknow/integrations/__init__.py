"""foreknow inside other harnesses: the Inspect provider, what it captures, and replaying that."""
