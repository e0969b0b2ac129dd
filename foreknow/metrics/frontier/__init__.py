"""The capability frontier of Fowler et al.: what choosing the best model for each item would achieve."""
