"""Keeps on disk the bytecode of the methods that `dataclasses` generates.

For each class that module writes the source of `__init__` and others, and passes it to `exec`,
which compiles it in every process. For a command's 350 classes that is a sixth of a short run.
Only the command line uses this, since it changes a module that the whole process shares.
"""

import dataclasses
import marshal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

from rulesim.cache import recall, remember

_NAME = f"{MAGIC_NUMBER.hex()}.dataclasses"
# With more entries than this, most are of earlier versions, and the cache starts again.
_MOST_ENTRIES = 4000


@contextmanager
def caching_dataclass_methods() -> Iterator[None]:
    """Have `dataclasses` take bytecode from the cache, and store what is new at the end."""
    compiled: dict[str, CodeType] = marshal.loads(saved) if (saved := recall(_NAME)) else {}
    known = len(compiled)

    def execute(source: str, *namespaces: Any) -> None:
        if source not in compiled:
            compiled[source] = compile(source, "<string>", "exec", dont_inherit=True)
        exec(compiled[source], *namespaces)

    vars(dataclasses)["exec"] = execute
    try:
        yield
    finally:
        del vars(dataclasses)["exec"]
        if len(compiled) > known:
            remember(_NAME, marshal.dumps(dict(compiled) if known < _MOST_ENTRIES else {}))
