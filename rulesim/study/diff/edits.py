"""Lists the edits between the two sides of a diff: in their rules, config, tables, spawns and map.

In come the two scenarios, `before` and `after`. Out comes a numbered `Edit` for each thing that
differs and could change a run. Rules are compared as syntax trees, so comments and layout are no
edits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from rulesim.diagnostics import Span, counted, listed
from rulesim.language.ir.nodes import Routine
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import (
    Key,
    is_repeatable,
    unnumbered,
)
from rulesim.language.syntax.units import SECONDS
from rulesim.runtime.values import drawn_text, text_of
from rulesim.scenario.checkpoints.future_fields import field_of, field_settings
from rulesim.scenario.drawn_seeds import for_seed
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import dependent_cells, spawned_dependents
from rulesim.study.diff.declarations import (
    Declarations,
    describe_changes,
    first_change,
    matched_declarations,
)
from rulesim.study.diff.drawn_sides import differing_seeds, seeds_unlike_the_first
from rulesim.study.diff.spawn_edits import changed_spawns, is_reordered
from rulesim.study.diff.table_edits import Part, RowEdit, row_edits

# Declarations that start with these words cannot change a run.
_IGNORED_WORDS = ("test", "show")
# The settings of a run that are edits, each with the words for its having no value.
_CONFIG_KEYS = {
    "start": "none",
    "dt": "",
    "record_every": "every tick",
    "warm_up": "none",
    "plan_until": "the run's end",
    "precision": "",
}
_CHANGES_SHOWN = 2


@dataclass
class Edit:
    """One difference between the sides, which a version can have or lack apart from the others."""

    # What was edited, such as "rule", "param", "table", "spawn" or "config".
    kind: str
    name: str
    # Lines that describe the change, for a report.
    summary: list[str]
    span: Span | None
    # What to take from `after` to apply the edit, each as a sort and a key, such as ("declaration",
    # key) or ("param", name). `versions.py` reads them.
    parts: list[Part]
    # Its number, from 1.
    id: int = 0
    # The details, if it is an edit of a table.
    row: RowEdit | None = None
    # The edits of tables from which it follows, by a workbook's formulas.
    causes: frozenset[int] = frozenset()

    @property
    def title(self) -> str:
        """The kind and the name, without the kind twice if the name starts with it."""
        kind = "setting" if self.kind == "config" else self.kind
        return f"{kind} {self.name}" if self.name.split(" ")[0] != kind else self.name


def find_edits(before: Scenario, after: Scenario) -> list[Edit]:
    """Return every edit that turns `before` into `after`, numbered from 1."""
    edits = _drawn_edits(before, after) if before.draws or after.draws else _edits(before, after)
    for id, edit in enumerate(edits, 1):
        edit.id = id
    if after.spawns.live_cells or any(each.follows for each in after.changes):
        _note_causes(after, edits)
    return edits


def _drawn_edits(before: Scenario, after: Scenario) -> list[Edit]:
    """Return the edits of sides that have draws. One seed's row may not show them all."""
    seeds, found = differing_seeds(before, after), dict[object, Edit]()
    drawn_rows = {name.rpartition(".")[0] for name in seeds}
    carried = {*before.carried_draws, *after.carried_draws}
    # A value that `--at` carries over has no column. An edit to it may equal one draw, but not two.
    others = [seed for side in (before, after) if carried for seed in seeds_unlike_the_first(side)]
    for seed in sorted({1, *seeds.values(), *others}):
        for edit in _edits(for_seed(before, seed), for_seed(after, seed)):
            is_param = edit.kind == "param"
            if edit.name in carried:
                edit.summary[0] += f" (with the draw of seed {seed})"
            elif is_param and edit.name in seeds:
                edit.summary = [" → ".join(_param_text(s, edit.name) for s in (before, after))]
            elif is_param and before.draws and edit.name in before.draws.columns:
                edit.summary[-1] = (
                    edit.summary[-1].partition(" (its value")[0]
                    + " (its value comes from the draws)"
                )
            elif (
                edit.name in drawn_rows
                or (edit.row and not seeds.keys().isdisjoint(edit.row.names))
                or (edit.kind == "change" and (before.follows_params or after.follows_params))
            ):
                edit.summary[0] += f" (with the draw of seed {seed})"
            key = (edit.kind, edit.name) if is_param else tuple(edit.parts)
            first = found.setdefault(key, edit)
            first.parts = list(dict.fromkeys([*first.parts, *edit.parts]))
    return list(found.values())


def _param_text(side: Scenario, name: str) -> str:
    unit, values = side.model.unit_of(name), side.config.param_values
    if side.draws and name in side.draws.columns:
        return drawn_text(side.draws.columns[name], unit)
    return text_of(values[name], 12, unit) if name in values else "no such param"


def _edits(before: Scenario, after: Scenario) -> list[Edit]:
    return [
        *_declaration_edits(before, after),
        *(
            Edit("table", each.table, each.lines, each.span, [each.part], row=each)
            for each in row_edits(before, after)
        ),
        *_order_edits(before, after),
        *_config_edits(before, after),
        *_spawn_edits(before, after),
        *_timed_change_edits(before, after),
        *_map_edits(before, after),
    ]


def _note_causes(after: Scenario, edits: list[Edit]) -> None:
    """Tie each edit of a spawn, the map or a timed change to the edits that it follows from."""
    timed = {each.name for each in after.changes if each.follows}
    others = [each for each in edits if each.kind in ("spawn", "map", "change")]
    for cause, names in [(each.id, each.row.names) for each in edits if each.row and others]:
        rows = {cell[:2] for cell in spawned_dependents(after, names)}
        for edit in others:
            if edit.kind == "spawn":
                follows = bool(edit.span and edit.span.address and edit.span.address[:2] in rows)
            else:
                follows = bool(
                    rows if edit.kind == "map" else timed & dependent_cells(after.model, names)
                )
            edit.causes |= {cause} if follows else set()
    for edit in (each for each in others if each.causes):
        edit.summary[0] += f" (follows edit {listed(map(str, sorted(edit.causes)))})"


def _declaration_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield an edit for each declaration that differs, and each param whose value does."""
    olds, news = matched_declarations(before, after)
    old_values, new_values = before.config.param_values, after.config.param_values
    for key in {**news, **olds}:
        old, new, name = olds.get(key), news.get(key), key[1]
        either = new or old
        assert either
        if either.word in _IGNORED_WORDS or _is_inside_one_side_only(key, olds, news):
            continue
        if isinstance(old, s.Table) and isinstance(new, s.Table):
            # Where a table's rows come from is no edit. The rows themselves are compared.
            old = replace(new, columns=old.columns, key_columns=old.key_columns)
        differs = s.shape(old) != s.shape(new)
        parts: list[Part] = [("declaration", key)] if differs else []
        summary = describe_changes(old, new) if old and new else ["added" if new else "removed"]
        if either.word == "behavior" and not (old and new):
            parts += [
                ("declaration", k)
                for k in {**news, **olds}
                if k[0] in ("rule", "on") and k[1].startswith(f"{name}.")
            ]
        if key[0] == "value" and old_values.get(name) != new_values.get(name):
            parts.append(("param", name))
            if name in old_values and name in new_values:
                unit, both = after.model.unit_of(name), (old_values[name], new_values[name])
                summary = [" → ".join(text_of(each, 12, unit) for each in both)]
        elif differs and either.word == "param" and old and new:
            summary[-1] += f" (its value stays {text_of(new_values[name], 12)})"
        if parts:
            kind = {"on": "hook", "fn": "function"}.get(either.word, either.word)
            yield Edit(
                kind,
                name,
                summary,
                first_change(old, new) if old and new else either.name.span,
                parts,
            )


def _is_inside_one_side_only(key: Key, olds: Declarations, news: Declarations) -> bool:
    """Return whether this is a rule or hook of a behavior that only one side has.

    Those come and go with their behavior, as part of its edit.
    """
    owner = ("type", key[1].partition(".")[0])
    return key[0] in ("rule", "on") and "." in key[1] and (owner in olds) != (owner in news)


def _order_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield one edit if any setups, rules or hooks have changed the order in which they run.

    Source order decides only between those that tie in everything else, such as phase and priority.
    """
    # For each side: what decides each routine's precedence, by its key, in running order.
    sequences, titles = [], dict[object, str]()
    for side, matched in zip((before, after), matched_declarations(before, after), strict=True):
        model, keys = side.model, {each.name.span: key for key, each in matched.items()}
        routines: list[tuple[Routine, object]] = [(each, "setup") for each in model.setups]
        routines += [(rule, (rule.phase, rule.priority)) for rule in model.rules]
        routines += [(h, (h.event.name, h.priority, str(h.behavior))) for h in model.hooks]
        sequences.append({keys[each.span]: precedence for each, precedence in routines})
        for each, _ in routines:
            place = f" ({each.span.place})" if is_repeatable(each.title) else ""
            titles[keys[each.span]] = unnumbered(each.title) + place
    old, new = sequences
    for precedence in dict.fromkeys(new.values()):
        a, b = (
            [key for key in side if old.get(key) == precedence == new.get(key)]
            for side in (old, new)
        )
        if a != b:
            first, second = next((y, x) for x, y in zip(a, b, strict=True) if x != y)
            summary = f"{titles[first]} now runs before {titles[second]}"
            yield Edit("order", "order", [summary], None, [("order", None)])
            return


def _config_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield the edits of the tick, the recording, the precision and the length of the run."""
    old, new = (
        side.config.model_dump(mode="json", include=set(_CONFIG_KEYS)) for side in (before, after)
    )
    for name, unset in _CONFIG_KEYS.items():
        if old[name] != new[name]:
            texts = (
                _in_whole_units(getattr(side.config, name)) or values[name] or unset
                for side, values in ((before, old), (after, new))
            )
            yield Edit("config", name, [" → ".join(texts)], None, [("config", name)])
    a, b = before.config, after.config
    if a.last_tick != b.last_tick and (a.duration is None or a.duration != b.duration):
        yield Edit(
            "config",
            "ticks",
            [f"{a.last_tick:,} → {b.last_tick:,}"],
            None,
            [("config", "ticks"), ("config", "duration")],
        )


def _in_whole_units(value: object) -> str:
    """Return a duration in days, hours or minutes if it is a whole number of one, or else ""."""
    if not (isinstance(value, Fraction) and value):
        return ""
    units = (unit for unit in ("d", "h", "min") if not value % int(SECONDS[unit]))
    return next((f"{value // int(SECONDS[unit])}{unit}" for unit in units), "")


def _fields_set_again(before: Scenario, after: Scenario) -> dict[str, list[str]]:
    """Describe, for each named entity, the second side's settings that follow a shared checkpoint.

    Such a setting is an edit even if it repeats the value that the entity was born with.
    """
    olds, news = (
        field_settings(side.request.past, side) if side.request.past else []
        for side in (before, after)
    )
    found: dict[str, list[str]] = {}
    for setting in news:
        if setting not in olds and (field := field_of(after, setting.name)):
            name = setting.name.removeprefix(f"{field[0]}.")
            found.setdefault(field[0], []).append(f"{name} is set to {setting.value} again")
    return found


def _timed_values(side: Scenario) -> dict[tuple[float, str], Any]:
    """Return what the timed changes set, by time and name.

    What they give a param at the tick of a checkpoint is left out: that is its starting value.
    """
    past = side.request.past
    return {
        (float(each.at), f"{each.label}.{part}" if part else each.label): value
        for each in side.changes
        if each.entity or not past or side.config.tick_at(each.at) != past.tick
        for part, value in each.parts.items()
    }


def _spawn_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield the edits of the spawns, and one more if their order has changed."""
    repeated = _fields_set_again(before, after)
    for label, summary, span in changed_spawns(before.spawns, after.spawns):
        repeated.pop(label, None)
        yield Edit("spawn", label, [summary], span, [("spawn", label)])
    for label, summaries in repeated.items():
        yield Edit("spawn", label, [", ".join(summaries)], None, [("spawn", label)])
    if is_reordered(before.spawns, after.spawns):
        yield Edit(
            "order",
            "of spawns",
            ["the entities are spawned in a different order"],
            None,
            [("spawn order", None)],
        )


def _timed_change_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield one edit for all the `[[change]]` entries, if any of them differs."""
    timed = [_timed_values(side) for side in (before, after)]
    if differing := [
        key for key in {**timed[1], **timed[0]} if timed[0].get(key, ...) != timed[1].get(key, ...)
    ]:
        lines = [
            f"at {_in_whole_units(Fraction(at)) or f'{at:g} s'}, {name}: "
            f"{' → '.join(text_of(side.get((at, name), 'unchanged')) for side in timed)}"
            for at, name in differing
        ]
        yield Edit("change", "change", lines[:_CHANGES_SHOWN], None, [("changes", None)])


def _map_edits(before: Scenario, after: Scenario) -> Iterator[Edit]:
    """Yield one edit for the map, if its size or any cell's fields differ."""
    maps = [
        [[side.map.legend[symbol] for symbol in row] for row in side.map.rows] if side.map else []
        for side in (before, after)
    ]
    if maps[0] != maps[1]:
        cells = [
            (x, y)
            for y, rows in enumerate(zip(*maps, strict=False))
            for x, (a, b) in enumerate(zip(*rows, strict=False))
            if a != b
        ]
        summary = (
            f"{counted(len(cells), 'cell')} changed, the first at {cells[0]}"
            if cells
            else "its size changed"
        )
        yield Edit("map", "map", [summary], None, [("map", None)])
