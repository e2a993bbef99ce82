"""Makes a `Scenario` from checked rules, the scenario file's TOML, and the settings of a request.

Settings apply in order, so that a later one wins: first those under `[params]`, from the file that
is extended to the file that extends it, and then those of the flags. A row of the draws counts
among the first. All the errors that can be found are reported together.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import groupby, islice
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Diagnostic, InputError, in_reading_order
from rulesim.files import Files
from rulesim.language.ir.model import CheckedModel
from rulesim.scenario.change_tables import add_changes
from rulesim.scenario.checkpoints.future_checks import check_future
from rulesim.scenario.checkpoints.future_fields import is_rewritten
from rulesim.scenario.draws import Draws
from rulesim.scenario.draws_file import DRAWS, DrawsFile, named_file, read_draws
from rulesim.scenario.entries import Entry
from rulesim.scenario.extending import merge
from rulesim.scenario.population.maps import MapRow, map_rows
from rulesim.scenario.population.population import Population
from rulesim.scenario.scenario import Checkpoint, Request, Scenario
from rulesim.scenario.schema import MAX_TICKS, ChangeTable, SimConfig, config_class, validate
from rulesim.scenario.set_cells import (
    check_not_spawned_from,
    dependent_cells,
    with_cells,
    without_followers,
    workbook_edits,
)
from rulesim.scenario.settings.assignments import Assignment, assign_in, cell_values, is_overridden
from rulesim.scenario.settings.expanding import plain_settings
from rulesim.scenario.settings.paths import (
    RUN_SETTINGS,
    WILDCARD,
    PathResolver,
    Scope,
    reading_value,
    refuse,
)
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.scenario.space import check_space, size_by_map
from rulesim.tabular.live_formulas import Edits

# The keys of a scenario file that `SimConfig` does not read.
_OTHER_KEYS = (
    *("rules", "extends", "spawn", "change", "map"),
    *("sweep", "diff", "targets", "tune", "tables", DRAWS),
)


def configure(
    request: Request,
    model: CheckedModel,
    document: Entry,
    files: Files,
    same_spawns: Scenario | None = None,
) -> Scenario:
    """Return the scenario that a document describes, with the request's settings applied.

    `same_spawns` is a scenario whose spawns and map are known to be the same as this one's, so that
    they need not be read again.
    """
    builder = _Builder(request, model, document, files, same_spawns)
    written = builder.with_drawn_row(builder.settings_in_files())
    in_files = builder.made_plain(builder.without_known_fields(written), [], None)
    in_flags = builder.made_plain(request.settings, in_files, request.past)
    scenario = builder.build([*in_files, *in_flags], request.past)
    # The request keeps the plain settings, so that a manifest says exactly what was run.
    scenario.request, scenario.file_settings = replace(request, settings=in_flags), in_files
    scenario.draws_file = builder.draws_file
    if request.drawn_seed is None:
        scenario.draws = _draws_of(scenario, written)
    if request.past:
        check_future(request.past, scenario)
    return scenario


def _draws_of(scenario: Scenario, in_files: list[Setting]) -> Draws | None:
    """Return what differs from seed to seed. `in_files` are the settings before the flags."""
    file, past, resolver = scenario.draws_file, scenario.request.past, scenario.paths
    earlier = past.scenario.draws if past and not past.world else None
    if not file:
        return earlier and Draws({}, rows=earlier.rows)
    settings = [*in_files, *(each.with_operator for each in scenario.request.settings)]
    # A field's operator may start from a default that is computed from a drawn param.
    starts = (each.name for each in settings if each.operator or each.flag == DRAWS)
    has_fields = any(resolver.scope_of(name) is Scope.FIELD for name in starts)
    return replace(file.after(settings, resolver), may_change_spawns=has_fields)


class _Builder:
    """Builds scenarios from one document and different lists of settings.

    More than one is needed when a setting such as `hp+=5` starts from what the settings before it
    have made.
    """

    def __init__(
        self,
        request: Request,
        model: CheckedModel,
        document: Entry,
        files: Files,
        same_spawns: Scenario | None,
    ) -> None:
        self._request, self._model, self._document, self._files = request, model, document, files
        self._same_spawns = same_spawns
        # This resolver knows no entities. Fields are resolved once the spawns have been read.
        self._resolver = PathResolver(model)
        self._errors: list[Diagnostic] = []
        self.draws_file: DrawsFile | None = None

    def settings_in_files(self) -> list[Setting]:
        """Return the settings under `[params]`, with those of an extended file first."""
        table, settings = self._document.get("params"), list[Setting]()
        while table:
            if isinstance(table.value, dict):
                settings[:0] = self._resolver.settings_in(table)
            table = table.inherited
        return settings

    def with_drawn_row(self, settings: list[Setting]) -> list[Setting]:
        """Read the draws, if there are any, and return the files' settings with one row's."""
        request, named = self._request, named_file(self._document)
        if request.draws:
            path, span, depth = request.draws, None, 0
        elif named and request.draws is None:
            path, span, depth = named.path, named.span, named.depth
        else:
            return settings

        def with_entities() -> PathResolver:
            given = [each for each in (*settings, *request.settings) if not self._is_field(each)]
            return self._build_start(self.made_plain(given, [], None), with_spawns=True).paths

        self.draws_file = read_draws(self._files, path, span, self._model, with_entities)
        seed = 1 if request.drawn_seed is None else request.drawn_seed
        settings = self.draws_file.among(settings, depth, seed)
        if request.drawn_seed is None:
            # If an operator does not suit some row, this error is the one that names it.
            given = (each.with_operator for each in (*settings, *request.settings))
            self.draws_file.after([s for s in given if not self._is_field(s)], self._resolver)
        return settings

    def without_known_fields(self, settings: list[Setting]) -> list[Setting]:
        """Return the settings without those of fields, if the spawns are already known."""
        return [each for each in settings if not (self._same_spawns and self._is_field(each))]

    def made_plain(
        self, settings: Sequence[Setting], earlier: list[Setting], checkpoint: Checkpoint | None
    ) -> list[Setting]:
        """Replace each setting that has an operator, or a `*` among fields, by plain settings.

        The `earlier` settings apply before these. A field starts from its value at `checkpoint`.
        """
        plain: list[Setting] = []
        # Consecutive operators share one scenario, unless one reads what another has `changed`.
        so_far: Scenario | None = None
        changed: set[str] = set()
        history = list(checkpoint.scenario.request.settings) if checkpoint else []
        for setting in settings:
            is_field, start = self._is_field(setting), checkpoint
            if self.draws_file and setting.written and not (is_field and self._same_spawns):
                # Its operator may have been computed for another row.
                setting = setting.with_operator
                if applied := next((s for s in history if s.with_operator == setting), None):
                    history.remove(applied)
                    start = None
                    if checkpoint and self._is_in_saved_state(setting, checkpoint):
                        setting = applied
            if not (setting.operator or (is_field and WILDCARD in setting.name)):
                plain.append(setting)
                so_far = None
                continue
            own = set() if is_field else {each.base for each in self._resolver.paths_of(setting)}
            if not (so_far and own and own.isdisjoint(changed)):
                so_far, changed = self._build_start([*earlier, *plain], is_field), set()
            so_far.request = replace(self._request, settings=list(plain), past=start)
            so_far.draws_file = self.draws_file
            plain += plain_settings(setting, so_far)
            changed |= own
            if is_field or dependent_cells(self._model, own):
                so_far = None
        return plain

    def _is_in_saved_state(self, setting: Setting, checkpoint: Checkpoint) -> bool:
        """Return whether a setting is of a saved entity's field, which the draws do not replace."""
        path = checkpoint.scenario.field_path(setting.name) if checkpoint.world else None
        if not (path and path.entity and checkpoint.is_born(path.entity)):
            return False
        drawn = self.draws_file.paths.values() if self.draws_file else ()
        return all((each.entity, each.base) != (path.entity, path.base) for each, _ in drawn)

    def build(self, settings: list[Setting], checkpoint: Checkpoint | None) -> Scenario:
        """Return the whole scenario with these plain settings, or raise all its errors."""
        scenario, unread, edits = self._populated(settings, checkpoint)
        if checkpoint and not self._errors:
            own = [s for s in settings if not s.origin and s.flag != SAVED]
            own = [each for each in own if each not in checkpoint.scenario.request.settings]
            self._check_cells_may_change(scenario, own)
            if edits and (living := [each for each in own if is_rewritten(scenario, each.name)]):
                # The field of a living entity is its own, and no longer a cell that formulas read.
                *_, edits = self._populated([s for s in settings if s not in living], checkpoint)
                scenario, unread, _ = self._populated(settings, checkpoint, edits)
        flags = [each for each in settings if not each.origin]
        scenario.request = replace(self._request, settings=flags)
        self._read_changes(scenario, unread)
        self._raise_errors()
        return scenario

    def _populated(
        self, settings: list[Setting], checkpoint: Checkpoint | None, edits: Edits | None = None
    ) -> tuple[Scenario, set[str], Edits]:
        """Return a scenario with its spawns, and the two results of `_read_spawns`.

        Formulas follow the `edits` that settings of fields make to workbooks. Those are known only
        once the spawns have been read, so unless they are given, all is then read again.
        """
        scenario, grid = self._read_config(settings, edits or {})
        unread, found = self._read_spawns(scenario, grid, settings, checkpoint, edits or {})
        if edits is None and found and not self._errors:
            return self._populated(settings, checkpoint, found)
        return scenario, unread, found

    def _check_cells_may_change(self, scenario: Scenario, settings: list[Setting]) -> None:
        """Note an error for each setting, made at a checkpoint, of a cell that spawns follow."""
        for setting in settings if scenario.spawns.live_cells else ():
            for path in () if self._is_field(setting) else self._resolver.paths_of(setting):
                with self._recovering(), reading_value(path.name, setting.entry.span):
                    check_not_spawned_from(scenario, path.base)

    def _build_start(self, settings: list[Setting], with_spawns: bool) -> Scenario:
        """Return as much of the scenario as a further setting needs to start from."""
        scenario, *_ = (
            self._populated(settings, None) if with_spawns else self._read_config(settings, {})
        )
        self._raise_errors()
        return scenario

    def _is_field(self, setting: Setting) -> bool:
        """Return whether a setting names a field. An unknown name also counts as one."""
        return setting.flag != SAVED and self._resolver.scope_of(setting.name) is Scope.FIELD

    def _read_config(
        self, settings: list[Setting], field_edits: Edits
    ) -> tuple[Scenario, list[MapRow]]:
        """Return a scenario with its params and run settings but no spawns, and its map's rows."""
        model = self._model
        document = merge(self._document, self._document)  # a copy, for the settings to change
        assignments: list[Assignment] = []
        carried_count = 0
        for setting in settings:
            is_dropped = setting.flag == SAVED and not model.param(setting.name)
            if not (is_dropped or self._is_field(setting)):
                with self._recovering():
                    entry = setting.entry
                    assignments += [(path, entry) for path in self._resolver.paths_of(setting)]
                    carried_count = len(assignments) if setting.flag == SAVED else carried_count
        assign_in(document, assignments)
        grid: list[MapRow] = []
        if map_table := document.get("map"):
            with self._recovering():
                grid = map_rows(map_table, self._files)
                size_by_map(document, model, len(grid[0][0]), len(grid))
        schema = config_class(model)
        config = schema()
        with self._recovering():
            config = validate(schema, document, self._where_key_belongs, _OTHER_KEYS, model.start)
            if config.start not in (None, model.start):
                message = "`start` goes at the top of the scenario, above the first `[table]`"
                raise refuse(message, document.at(["start"]).span)
            cells = self._set_cells(assignments, carried_count)
            if cells or field_edits:
                config = with_cells(model, config, cells, field_edits)
            _check_time(config, document)
            check_space(model, config, map_table, grid)
        # A `dt` of zero has been reported, and must not be divided by in the search for more.
        config = config if config.dt else schema()
        return Scenario(self._request, model, config, self._files, document), grid

    def _set_cells(self, assignments: list[Assignment], carried_count: int) -> dict[str, Any]:
        """Return the cells that are set. The first assignments give the values at a checkpoint.

        A cell that only followed others up to the checkpoint goes on following them.
        """
        held, cells = cell_values(assignments[:carried_count]), cell_values(assignments)
        followers = held.keys() - without_followers(self._model, held).keys()
        followers -= {path.base for path, _ in assignments[carried_count:]}
        return {name: value for name, value in cells.items() if name not in followers}

    def _read_spawns(
        self,
        scenario: Scenario,
        grid: list[MapRow],
        settings: list[Setting],
        checkpoint: Checkpoint | None,
        field_edits: Edits,
    ) -> tuple[set[str], Edits]:
        """Give a scenario its spawns and map.

        Return the named entities that could not be read, and what the settings of fields do to the
        workbooks that their entities are spawned from.
        """
        if self._same_spawns:
            scenario.spawns, scenario.map = self._same_spawns.spawns, self._same_spawns.map
            return set(), {}
        model, document = self._model, scenario.document
        edits = workbook_edits(model, scenario.config.set_cells, field_edits)
        population = Population(model, scenario.config, self._files, edits)
        if checkpoint:
            # A field that is given in part is completed from the params of tick 0.
            population.params |= checkpoint.first_params(model)
        if (map_table := document.get("map")) and grid and model.cell:
            population.add_map(map_table, grid)
        for entry in document.items("spawn"):
            population.add_spawn(entry)
        if of_fields := list(filter(self._is_field, settings)):
            self._set_fields(population, of_fields)
        with self._recovering():
            scenario.spawns, scenario.map = population.finish()
        scenario.follows_params = scenario.spawns.follow_params
        return population.named.keys() - scenario.spawns.named.keys(), population.field_edits

    def _set_fields(self, population: Population, settings: list[Setting]) -> None:
        kinds = {name: birth.kind for name, birth in population.named.items()}
        resolver = PathResolver(self._model, kinds)
        for setting in settings:
            with self._recovering():
                for path in resolver.paths_of(setting):
                    assert path.entity
                    if not is_overridden(self._document, path, setting.entry):
                        steps = [path.base, path.part] if path.part else [path.base]
                        population.set_field(path.entity, steps, setting.entry)

    def _read_changes(self, scenario: Scenario, unread: set[str]) -> None:
        """Give a scenario its timed changes. Those of `unread` entities are left out."""
        tables: list[tuple[Fraction, Entry]] = []
        for table in scenario.document.items("change"):
            with self._recovering():
                tables.append((validate(ChangeTable, table, start=self._model.start).at, table))
        for at, table in sorted(tables, key=lambda each: each[0]):
            with self._recovering():
                add_changes(scenario, at, table, unread)

    def _where_key_belongs(self, key: str) -> str:
        """Return advice for an unknown key that would be right in another place."""
        if key in self._model.params:
            return f"`{key}` is a param: put it under `[params]`"
        if key in (*RUN_SETTINGS, "rules", "extends"):
            return f"put `{key}` at the top, above the first `[table]`"
        return ""

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """Note the errors of a step, and carry on after it."""
        try:
            yield
        except InputError as error:
            self._errors += error.diagnostics

    def _raise_errors(self) -> None:
        """Raise the first few errors of each file, since a later file's may be the cause."""
        if self._errors:
            in_order = in_reading_order(self._errors)
            by_file = groupby(in_order, lambda each: each.span and each.span.source)
            raise InputError(*(each for _, some in by_file for each in islice(some, MOST_SHOWN)))


def _check_time(config: SimConfig, document: Entry) -> None:
    """Raise if the length of a tick, of the run or of the recording interval cannot be used."""

    def invalid(key: str, message: str) -> InputError:
        return refuse(f"`{key}`: {message}", document.at([key]).span)

    if not Fraction(1, 10**9) <= config.dt <= 10**12:
        raise invalid("dt", "a tick must last from 1e-9 to 1e12 seconds")
    if config.last_tick > MAX_TICKS:
        raise invalid("duration", f"this is more than {MAX_TICKS:,} ticks")
    if config.record_every == 0:
        raise invalid("record_every", "expected a duration above zero")
    if (config.warm_up or 0) > config.end:
        message = (
            f"the run ends at {float(config.end):g} s, before the warm-up does, so nothing "
            "would be measured"
        )
        raise invalid("warm_up", message)
