"""The kernel subset of Python, the support code written in it, and a program's library of both."""
