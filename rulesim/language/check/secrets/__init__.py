"""Checks that a player cannot peek: it `sees` or guesses each fact that chance has a part in.

A *fact* is a var, a field, or which entities, behaviors or waiting events of a type there are.
`flow.py` finds the facts that draws reach, and `turn_order.py` those that a random order of turns
does. `peeking.py` compares them with what a player declares. `held_values.py` finds the secrets
that the code under way has already read.
"""
