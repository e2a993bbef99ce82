"""Simulation rules in a small language. `load` a model, then run it, step it or `diff` it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulesim.fork_safety import delaying_forks
from rulesim.version import __version__

if TYPE_CHECKING:
    from rulesim.api.entities import Entity, Event, Process
    from rulesim.api.model import Model, diff, load
    from rulesim.api.results import Diff, Run, Runs, Table
    from rulesim.api.searches import Tuning, sweep, tune
    from rulesim.api.world import World
    from rulesim.diagnostics import Diagnostic, InputError, InvariantError, RulesimError, RunError

__all__ = [
    "Diagnostic",
    "Diff",
    "Entity",
    "Event",
    "InputError",
    "InvariantError",
    "Model",
    "Process",
    "RulesimError",
    "Run",
    "RunError",
    "Runs",
    "Table",
    "Tuning",
    "World",
    "__version__",
    "diff",
    "load",
    "sweep",
    "tune",
]
_HOMES = "diagnostics", "api.results", "api.entities", "api.world", "api.model", "api.searches"


@delaying_forks()
def __getattr__(name: str) -> Any:
    # Public names are imported on first use, so that the command line loads only what it needs.
    for module in _HOMES:
        found = name in __all__ and vars(import_module(f"rulesim.{module}")).get(name)
        if found and found.__module__ == f"rulesim.{module}":
            return found
    raise AttributeError(f"module 'rulesim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
