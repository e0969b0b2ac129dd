# In-advance confidence, beside probes at the task prompt and at the confidence prompt.
experiment: confidence
