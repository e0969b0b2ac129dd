"""One module or package for each experiment, with its settings, its result and its section of the report."""
