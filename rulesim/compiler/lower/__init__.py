"""Lowers expressions and statements to the lines of a kernel."""
