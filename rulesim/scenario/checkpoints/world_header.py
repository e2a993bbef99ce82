"""Defines `world.json`, the header of a saved world. It names what the arrays beside it hold."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from rulesim.diagnostics import Code, Diagnostic
from rulesim.files.archives import Archive
from rulesim.kernel.lib.core.clock import FAR
from rulesim.language.ir.model import CheckedModel, Pool
from rulesim.language.ir.types import FLOAT, INT, Behavior, Event, Record

# Format 2 has the far times of `core/clock.py`. In format 1, every time is a plain count.
FORMAT = 2
VARS = "vars"
Count = Annotated[int, Field(ge=0, le=2**62)]


class _Part(BaseModel):
    # A later release may add keys without a new format.
    model_config = ConfigDict(extra="ignore", strict=True, defer_build=True)


class SavedTable(_Part):
    """The rows of a kind, a behavior or a waiting event; or the one row of the vars."""

    rows: Count
    # Each field's type, as the rules write it.
    fields: dict[str, str]
    # The rules with `every` that it keeps time for.
    clocks: list[str] = []
    born_with: list[str] = []
    has_behaviors: bool = False


class SavedPool(_Part):
    """The values that a pooled metric has given so far."""

    count: Count
    type: Literal["int", "float", "bool"]
    # How the rules write each of its indexes and keys.
    keys: list[str]
    # For each of those, the name of each word; or None for an int.
    labels: list[list[str] | None]


class SavedWait(_Part):
    """One wait point of a process, and the processes that wait there."""

    # The index of its line in the outline.
    line: Count
    rows: Count
    # The type of each value that they keep, by name; how many units they hold; and for each of
    # their sort keys, the name of its enum, or "" if it is a number.
    locals: dict[str, str]
    held: Count
    keys: list[str]


class SavedProcess(_Part):
    """The waits of the hooks of one event, or of the setups."""

    # The lines by which the waits are found again in edited rules: depth, text, key and form.
    outline: list[Annotated[tuple[Count, str, str, str], Field(strict=False)]]
    waits: list[SavedWait]


class Header(_Part):
    """A saved world's header. Its keys are part of the stored format."""

    format: int = FORMAT
    tick: Annotated[int, Field(ge=0, le=FAR)]
    seed: Count
    dt: str
    precision: Literal["single", "double"]
    size: list[float]
    # Times count in units, of which a tick holds this many.
    units_a_tick: Annotated[int, Field(ge=1, le=FAR)]
    stopped: bool
    # Kernels put an id and its table in one word.
    last_id: Annotated[int, Field(ge=0, le=2**48)]
    last_waiting: Count
    # The saved tables, by path: `vars`, `kinds/Wolf`, `behaviors/Hunger` or `events/Done`.
    tables: dict[str, SavedTable] = Field(alias="sheaves")
    # For each column of references that are all into one saved table: its index in `tables`.
    refers_to: dict[str, Count] = {}
    enums: dict[str, list[str]] = {}
    # The ids of the entities that the scenario named.
    names: dict[str, Count] = {}
    # The params and cells that were changed during the run.
    changed: dict[str, Any] = {}
    # The type of each column of `series`, after the tick.
    metrics: dict[str, Literal["int", "float", "bool"]] = {}
    pools: dict[str, SavedPool] = {}
    processes: dict[str, SavedProcess] = {}
    # The number of rows in the table of resources, and the seconds from which their use counts.
    resources: Count = 0
    warm_up: float = 0.0
    # How many requests Python has made of each kind, behavior and event.
    requests: dict[str, Count] = {}


@dataclass
class WorldFile:
    """A saved world that has been opened: its header is read, and its arrays are not yet."""

    path: Path
    # What messages call it.
    name: str
    archive: Archive
    header: Header

    def damaged(self, cause: object) -> Diagnostic:
        """Return the error which says that this file cannot be used, and why."""
        return Diagnostic(Code.FILE, f"`{self.name}` is damaged: {cause}")


def path_of(record: Record) -> str:
    """Return the name of a record's table in a saved world, such as `kinds/Wolf`."""
    folder = {Behavior: "behaviors", Event: "events"}.get(type(record), "kinds")
    return f"{folder}/{record.name}"


def has_same_groups(saved: SavedPool, pool: Pool) -> bool:
    """Return whether a pooled metric's saved values can carry over to what it has become."""
    is_convertible = saved.type == str(pool.type) or (saved.type, pool.type) == ("int", FLOAT)
    keys = [(key.text, key.type is INT) for key in pool.keys]
    are_ints = (names is None for names in saved.labels)
    return is_convertible and keys == list(zip(saved.keys, are_ints, strict=False))


def part_name(column: str, part: str) -> str:
    """Return the name of the saved column for one part of a value: `pos.x`."""
    return f"{column}.{quote(part, ' ').replace('.', '%2E')}"


def field_types(model: CheckedModel, waiting: list[Event]) -> dict[str, dict[str, str]]:
    """Return the type of each stored field, by the path of its table in a saved world."""
    records = [*model.kinds, *model.behaviors, *waiting]
    found = {
        path_of(record): {n: str(f.type) for n, f in record.fields.items() if not f.computed}
        for record in records
    }
    return {VARS: {name: str(each.type) for name, each in model.vars.items()}} | found


def dt_text(dt: Fraction) -> str:
    return f"{dt}s"
