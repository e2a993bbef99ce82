"""A diff: the edits, their effects, the first divergence and the blame."""
