"""A loaded scenario, the request that it was loaded from, and the checkpoint that it may follow.

A *scenario* is checked rules together with all that a run needs: settings, spawns and timed
changes. It starts at tick 0, or continues from a *checkpoint*, which is a saved world or another
scenario's run up to the time of `--at`. A scenario that continues from one is its *future*.

The three classes share a file because they refer to each other in a ring: a scenario holds its
request, a request its checkpoint, and a checkpoint the scenario that led to it.
"""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from rulesim.diagnostics import InputError
from rulesim.files import Files
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Event
from rulesim.scenario.checkpoints.world_header import WorldFile, field_types, path_of
from rulesim.scenario.draws import Draws
from rulesim.scenario.draws_file import DrawsFile
from rulesim.scenario.entries import Entry
from rulesim.scenario.population.maps import Map
from rulesim.scenario.population.spawning import Spawns
from rulesim.scenario.schema import SimConfig, read_param
from rulesim.scenario.settings.paths import PathResolver, Scope, SettingPath, is_within
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.scenario.settings.value_parts import parts_of, with_parts
from rulesim.scenario.timed_changes import TimedChange

PROJECT_SCENARIO = "scenario.toml"


@dataclass(frozen=True)
class Request:
    """What to load: a scenario file or a rules file, and what a command lays over it."""

    path: Path
    # The rules files and spreadsheets of `--with`, which are loaded last.
    extra_rules: Sequence[Path] = ()
    # A rules file to use in place of those that the scenario names.
    rules: Path | None = None
    # In a loaded scenario's request, none of these has an operator or a `*` for entities.
    settings: Sequence[Setting] = ()
    # The checkpoint that the run continues from, in place of starting at tick 0.
    past: "Checkpoint | None" = None
    # The file of `--draws`, which replaces the scenario's own; or False, to use none.
    draws: Path | Literal[False] | None = None
    # The seed whose row of the draws holds for every run, as it does in a saved world.
    drawn_seed: int | None = None


@dataclass
class Scenario:
    """Checked rules with all that a run of them needs. `loading.load` makes one."""

    request: Request
    model: CheckedModel
    config: SimConfig
    # Every file that was read for it.
    files: Files
    # The scenario file's TOML, with the settings laid over it. A command such as `sweep` reads
    # its own section from this.
    document: Entry
    spawns: Spawns = field(default_factory=Spawns)
    # In order of time.
    changes: list[TimedChange] = field(default_factory=list)
    map: Map | None = None
    # Whether a spawn or a change holds a value that was computed from the params, and so must be
    # read again when a param is set.
    follows_params: bool = False
    # The settings under `[params]`, with any operators computed.
    file_settings: Sequence[Setting] = ()
    # The values that differ from seed to seed, once the other settings have been applied to them.
    # All else here is as for seed 1. `drawn_seeds.py` makes the scenario of another seed.
    draws: Draws | None = None
    # The file that they come from. The scenario of one seed has this, and no `draws`.
    draws_file: DrawsFile | None = None
    # This makes the scenario of one seed, if that cannot be loaded from the request.
    for_seed: "Callable[[int], Scenario] | None" = None

    @property
    def name(self) -> str:
        """What reports call it: the stem of its file, or the folder of a project."""
        path = self.request.path
        return path.parent.name if path.name in (PROJECT_SCENARIO, "main.rules") else path.stem

    @property
    def paths(self) -> PathResolver:
        """The resolver for the names of this scenario's settings."""
        return PathResolver(self.model, self.spawns.named)

    @property
    def drawn_rows(self) -> int:
        """How many rows of draws the seeds take in turn, or 0 if there are none."""
        return self.draws.rows if self.draws else 0

    @property
    def carried_draws(self) -> list[str]:
        """The drawn params that `--at` gives other values. `draws` has no column for those."""
        past = self.request.past
        earlier = past.scenario if past and not past.world else None
        if not (earlier and earlier.draws):
            return []
        carried = (each.name for each in self.request.settings if each.flag == SAVED)
        drawn = [*earlier.draws.columns, *earlier.carried_draws]
        return [name for name in carried if any(is_within(each, name) for each in drawn)]

    @property
    def uses_cells(self) -> bool:
        """Whether the world has a grid of cells: the rules name it, or a map fills it."""
        return self.model.uses_cells or self.map is not None

    @property
    def waiting_events(self) -> list[Event]:
        """The events that may be delayed: sent with `after`, by these rules or a checkpoint's."""
        saved = self.request.past.types if self.request.past else {}
        return [each for each in self.model.events if each.waits or path_of(each) in saved]

    def value_of(self, name: str) -> Any:
        """Return the value that a param or a table's cell starts with."""
        param = self.model.param(name)
        assert param
        return self.config.param_values.get(param.name, param.default)

    def field_path(self, name: str) -> SettingPath | None:
        """Return the path of a setting's name, if that is a field of one of the named entities."""
        resolver = self.paths
        if "." in name and resolver.scope_of(name) is Scope.FIELD:
            with suppress(InputError):
                return resolver.one(name)
        return None

    @property
    def skips_scheduled(self) -> bool:
        """Whether a spawn or change falls in the last tick, but after the run's end."""
        config = self.config
        times = chain((each.at for each in self.changes), *(each.at.values for each in self.spawns))
        end, tick_end = config.end, config.last_tick * config.dt
        return end < tick_end and any(end < at <= tick_end for at in times)

    @property
    def last_savable_tick(self) -> int:
        """The last tick that is as it would be in a longer run, so that a run can continue from it.

        If `duration` ends within the last tick, that tick lacks the events, spawns and changes that
        are timed after the end.
        """
        config, has_events = self.config, bool(self.waiting_events or self.model.processes)
        is_cut_short = self.skips_scheduled or (has_events and config.end % config.dt != 0)
        return config.last_tick - 1 if is_cut_short else config.last_tick


@dataclass(eq=False)
class Checkpoint:
    """The state from which a future starts: that of `scenario` at `tick`.

    It is stored in `world`, if that is given. Otherwise each seed first runs `scenario` that far.
    """

    scenario: Scenario
    tick: int
    world: WorldFile | None = None
    # The time that `--at` gave, in seconds, if that is not a whole number of ticks. `tick` is then
    # the next whole one.
    within: Fraction | None = None
    # Tells a cluster's worker that two copies are of the same checkpoint.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields alone, without the caches that are attached to this object."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def is_mid_tick(self) -> bool:
        """Whether it lies after its tick's rules, but before that tick's spawns and changes.

        A future then finishes the tick, as an unbroken run would. That is not possible for a saved
        world, or for the tick at which `scenario` itself starts.
        """
        earlier = self.scenario.request.past
        return not self.world and self.tick > (earlier.tick if earlier else 0)

    @property
    def time(self) -> Fraction:
        """The time at which a future's edits take effect, in seconds."""
        return self.tick * self.scenario.config.dt if self.within is None else self.within

    def changes_after_edits(self, future: Scenario) -> list[TimedChange]:
        """Return a future's changes that fall in the checkpoint's tick, but after `time`."""
        tick_end = self.tick * future.config.dt
        return [each for each in future.changes if self.time < each.at <= tick_end]

    @property
    def description(self) -> str:
        """Where it lies, in words for a message."""
        return f"tick {self.tick:,}" if self.is_mid_tick else f"the end of tick {self.tick:,}"

    def has_finished(self, tick: int) -> bool:
        """Return whether the spawns and changes of a tick have already happened."""
        return tick < self.tick or (tick == self.tick and not self.is_mid_tick)

    @cached_property
    def changed(self) -> dict[str, Any]:
        """The params and table cells that were set after tick 0 began, with their latest values."""
        scenario, earlier = self.scenario, self.scenario.request.past
        # Some settings only carry a value over from an earlier checkpoint.
        carried = (each.name for each in scenario.request.settings if each.flag == SAVED)
        values = {name: scenario.value_of(name) for name in carried if scenario.model.param(name)}
        if earlier:
            values |= earlier.changed_in(scenario)
        if not self.world:
            return values | self.after_timed_changes(self.tick)
        for name, value in self.world.header.changed.items():
            # A value that is not valid is reported where the world's own scenario is loaded.
            with suppress(ValueError):
                if param := scenario.model.param(name):
                    values[param.name] = read_param(param, value)
        return values

    def after_timed_changes(self, last_tick: int) -> dict[str, Any]:
        """Return the params and table cells that `scenario`'s timed changes have set by a tick.

        If `scenario` follows a checkpoint of its own, changes from before that are left out.
        """
        scenario, earlier = self.scenario, self.scenario.request.past
        values: dict[str, Any] = {}
        for change in scenario.changes:
            param = None if change.entity else scenario.model.param(change.name)
            is_own = not earlier or change.at > earlier.time
            if param and is_own and scenario.config.tick_at(change.at) <= last_tick:
                old = values.get(change.name, scenario.value_of(change.name))
                values[change.name] = with_parts(param.type, old, change.parts)
        return values

    def value_of(self, name: str) -> Any:
        """Return the value that a param or a table cell has at the checkpoint."""
        return self.changed[name] if name in self.changed else self.scenario.value_of(name)

    def first_params(self, model: CheckedModel) -> dict[str, Any]:
        """Return the values at tick 0 of those params of `model` that the first scenario has."""
        if earlier := self.scenario.request.past:
            return earlier.first_params(model)
        values = {}
        for name, old in self.scenario.model.params.items():
            if (new := model.params.get(name)) and str(new.type) == str(old.type):
                parts = parts_of(old.type, self.scenario.value_of(name))
                values[name] = with_parts(new.type, new.default, parts)
        return values

    def has_timed_change(self, path: SettingPath) -> bool:
        """Return whether a `[[change]]` has written a field by the checkpoint's time."""
        return any(
            (each.entity, each.name) == (path.entity, path.base) and each.at <= self.time
            for each in self.scenario.changes
        )

    def is_born(self, name: str) -> bool:
        """Return whether the entity with this name was spawned before the checkpoint."""
        at = self.scenario.spawns.births.get(name)
        return at is not None and self.has_finished(self.scenario.config.tick_at(at))

    def edited_in(self, future: Scenario) -> dict[str, Any]:
        """Return the params and table cells to which a future gives new values as it starts."""
        return {
            name: value
            for name, value in future.config.param_values.items()
            if self.scenario.model.param(name) and value != self.value_of(name)
        }

    def changed_in(self, future: Scenario) -> dict[str, Any]:
        """Return `changed` as it stands once a future has started."""
        shared = (name for name in self.changed if future.model.param(name))
        return {name: future.value_of(name) for name in shared} | self.edited_in(future)

    @property
    def types(self) -> dict[str, dict[str, str]]:
        """The type of each field and var at the checkpoint, in the form of `field_types`."""
        if self.world:
            return {path: each.fields for path, each in self.world.header.tables.items()}
        return field_types(self.scenario.model, self.scenario.waiting_events)
