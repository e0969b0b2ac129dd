"""The experiments. Each composes the other packages and keeps its work in a run folder."""
