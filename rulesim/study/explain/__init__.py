"""`rulesim explain`: tells what happened to an entity, and how a value was computed."""
