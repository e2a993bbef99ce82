"""Results as people and programs read them: the terminal, JSON, CSV and Markdown."""
