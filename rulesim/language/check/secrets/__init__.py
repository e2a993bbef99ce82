"""Checks that a player cannot peek: it must see or guess each fact that depends on randomness.

A *fact* is a var, a field, or which entities, behaviors or waiting events of a type there are.
`flow.py` finds the facts that draws reach, and `turn_order.py` those that a random order of turns
does. `peeking.py` compares them with what a player declares. `held_values.py` finds the secrets
that the running code has already read.
"""
