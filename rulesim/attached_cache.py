"""Caches values that a later stage computes from an earlier stage's object."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Owner = TypeVar("Owner")
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_ATTRIBUTE = "_attached_caches"


class AttachedCache(Generic[Owner, Key, Value]):
    """Remembers values for each owner, such as a model, for as long as that owner lives.

    The module that fills a cache declares it, so the owner's class need not know of later stages.
    Entries are stored in the owner's `__dict__`. A `WeakKeyDictionary` would never free them, since
    a value usually refers to its owner.
    """

    def get(self, owner: Owner, key: Key, make: Callable[[], Value]) -> Value:
        """Return the owner's value for `key`, calling `make` the first time."""
        entries = self.entries(owner)
        if key not in entries:
            entries[key] = make()
        return entries[key]

    def entries(self, owner: Owner) -> dict[Key, Value]:
        """Return all that this cache holds for the owner."""
        found: dict[Key, Value] = vars(owner).setdefault(_ATTRIBUTE, {}).setdefault(self, {})
        return found
