# Reporting and controlling a projection, from labelled examples in context.
experiment: neurofeedback
