"""The search with which a player looks ahead: Monte Carlo tree search over information sets."""
