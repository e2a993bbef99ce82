"""A world: its columns, the support kernels that work on them, and the loop that runs it."""
