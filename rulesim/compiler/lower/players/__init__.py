"""Lowers what players do: their choices, and what they see when they make one."""
