"""The public Python API. Import it from `rulesim`, whose `__all__` names all of it."""
