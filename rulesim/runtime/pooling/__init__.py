"""The host's side of pooled metrics: their memory, their tallies and their groups."""
