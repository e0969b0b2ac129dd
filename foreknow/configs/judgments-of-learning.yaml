# The model studies lists of pairs, predicts which it will recall, and is tested.
experiment: judgments-of-learning
