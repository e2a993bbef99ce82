"""A sweep: its points' means, a search for a goal, and which params matter."""
