"""Lowers the creation and removal of entities and behaviors, and the events that wait for them."""
