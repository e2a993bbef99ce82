"""`explain`: what happened to an entity, and how a number came about."""
