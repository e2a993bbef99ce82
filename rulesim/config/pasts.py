"""What a run goes on from: a saved world, or each seed's own run of another scenario so far."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rulesim.config.space import space_size
from rulesim.config.world_header import Header, check_carried_over, field_types
from rulesim.diagnostics import Code, Diagnostic, InputError

if TYPE_CHECKING:
    from pathlib import Path

    from rulesim.config.scenario import Scenario
    from rulesim.files.archives import Archive

# The flag of a setting that holds what a param had come to. Other rules need not have that param.
SAVED = "saved"


@dataclass
class WorldFile:
    path: Path
    # How messages call it.
    name: str
    archive: Archive
    header: Header

    def damaged(self, cause: object) -> Diagnostic:
        return Diagnostic(Code.FILE, f"`{self.name}` is damaged: {cause}")


@dataclass(eq=False)
class Past:
    """With no `world`, it is `scenario` up to `tick`, in whichever seed goes on from it."""

    scenario: Scenario
    tick: int
    world: WorldFile | None = None
    # Tells a cluster's worker that two copies are of one past.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def held(self) -> dict[str, Any]:
        """For the runtime to keep things in, for as long as this is in use."""
        return {}

    @property
    def changed(self) -> dict[str, Any]:
        """The params that had changed by then."""
        if self.world:
            return self.world.header.changed
        config, changes = self.scenario.config, sorted(self.scenario.changes.items())
        earlier = self.scenario.request.past
        start = earlier.tick if earlier else -1
        timed = (given for at, given in changes if start < config.tick_at(at) <= self.tick)
        return {name: value for given in timed for name, value in given.items()}

    @property
    def types(self) -> dict[str, dict[str, str]]:
        if self.world:
            return {path: each.fields for path, each in self.world.header.sheaves.items()}
        return field_types(self.scenario.model)

    def check_future(self, future: Scenario) -> None:
        check_carried_over(self.types, future.model)
        old, new = self.scenario.config, future.config
        sizes = [
            " by ".join(
                f"{side:g}" for side in space_size(each.model, each.config.param_values, 2**62)
            )
            for each in (self.scenario, future)
        ]
        for what, was, now in (
            ("`dt`", f"{float(old.dt):.12g}s", f"{float(new.dt):.12g}s"),
            ("`precision`", old.precision, new.precision),
            ("the size of the space", *sizes),
        ):
            if was != now:
                message = f"{what} was {was} up to tick {self.tick:,}, and cannot become {now}"
                raise InputError(Diagnostic(Code.SETTING, message))
        if new.last_tick < self.tick:
            message = f"the run would end at tick {new.last_tick:,}, and it starts at {self.tick:,}"
            help = "`--ticks` and `--duration` count from tick 0"
            raise InputError(Diagnostic(Code.SETTING, message, help=help))

    def edited_fields(self, future: Scenario) -> dict[str, dict[str, Any]]:
        """For each named entity, what the future gives it that the past did not."""
        if future.spawns is self.scenario.spawns:
            return {}
        old, new = (
            {
                name: each.given(row)
                for each in side.spawns
                for row, name in enumerate(each.names)
                if name
            }
            for side in (self.scenario, future)
        )
        edits = {
            name: {f: value for f, value in given.items() if old[name].get(f, ...) != value}
            for name, given in new.items()
            if name in old
        }
        return {name: fields for name, fields in edits.items() if fields}
