"""Results as people and programs read them: the terminal, JSON, tables, pages and pictures."""
