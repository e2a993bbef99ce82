"""Saves a world's waiting processes and its resources, and restores them.

The processes at one wait point are saved together, as `processes/N/M/…` for the Mth wait of the Nth
name in the header. Their queues are not saved, but built again in the order of their serials. So
are the counts of busy units. A column of resources holds rows of the arrays `resources/…`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulesim.compiler.analysis.code import ModelCode
from rulesim.compiler.process_layout import PREFIX, ProcessTable
from rulesim.diagnostics import CannotGoOn, Code, Diagnostic, Span, counted
from rulesim.files.archives import Damaged
from rulesim.kernel.lib.processes.memory import LISTENING, QUEUED, SLEEPING, UNTIMED
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.parts import is_reference, zero_of
from rulesim.language.ir.processes import Kept, WaitPoint, heading_of
from rulesim.language.ir.types import Type
from rulesim.runtime.arrays import Array, NamedArrays
from rulesim.runtime.processes import point_of, waiting_rows
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.snapshots.catalogue import column_groups, leaf_names, note_enums
from rulesim.runtime.snapshots.decoding import MAX_INT, Decoder
from rulesim.runtime.snapshots.event_defaults import default_words
from rulesim.runtime.snapshots.grids import check_packed
from rulesim.runtime.snapshots.outlines import Line, Outline, outlines_of
from rulesim.runtime.snapshots.wait_matching import matching_waits
from rulesim.runtime.words import from_plain_word, references_into
from rulesim.scenario.checkpoints.world_header import Header, SavedProcess, SavedWait

_OF_A_RESOURCE = ("capacity", "busy_time", "open_time", "metered")
_STATUSES = {t.Wait: SLEEPING, t.Using: QUEUED, t.WaitFor: LISTENING}


def _named_resources(run: RunContext) -> Array:
    """Return whether each resource is that of a var or a field."""
    is_named = np.zeros(run.scalars.process_resource_count, bool)
    for group in column_groups(run.program.layout):
        for column in (each for each in group.columns() if each.leaf is types.RESOURCE):
            is_named[group.read(run.world.memory, column)] = True
    return is_named


def process_arrays(
    run: RunContext,
    header: Header,
    encode: Callable[[str, Type, Array], NamedArrays],
    encode_tagged: Callable[[str, Array], NamedArrays],
) -> NamedArrays:
    """Yield the arrays of the resources and the processes, and describe them in the header."""
    table, arrays, scalars = run.program.layout.processes, run.world.memory.arrays, run.scalars
    assert table
    header.resources, header.warm_up = scalars.process_resource_count, float(run.world.warm_up)
    for name in _OF_A_RESOURCE:
        yield f"resources/{name}", arrays[PREFIX + name][: header.resources]
    yield "resources/is_named", _named_resources(run)
    living = waiting_rows(run.state)
    numbers = arrays["process_point"][living]
    for rank, (name, outline) in enumerate(outlines_of(run.scenario.model).items()):
        waits: list[SavedWait] = []
        header.processes[name] = SavedProcess.model_construct(outline=outline.lines, waits=waits)
        for line, point in outline.points.items():
            path, rows = f"processes/{rank}/{len(waits)}", living[numbers == point.number]
            enums = [str(k.type) if isinstance(k.type, types.Enum) else "" for k in point.sort_keys]
            kept = {name: str(each.type) for name, each in point.kept.items()}
            waits.append(
                SavedWait.model_construct(
                    line=line,
                    rows=len(rows),
                    locals=kept,
                    held=len(point.held),
                    keys=enums,
                )
            )
            if not len(rows):
                continue
            yield from encode_tagged(f"{path}/owner", arrays["process_owner"][rows])
            wanted = ["wanted"] if isinstance(point.wait, t.Using) else []
            for column in ("key", "serial", "since", "depth", *wanted):
                yield f"{path}/{column}", arrays[PREFIX + column][rows]
            yield f"{path}/is_timed", arrays["process_due"][rows] != UNTIMED
            yield f"{path}/due", arrays["process_due"][rows].clip(0)
            for at in range(len(point.held)):
                yield f"{path}/held/{at}", arrays["process_held"][rows * table.most_held + at]
            for at, key in enumerate(point.sort_keys):
                note_enums(header, key.type)
                keys = arrays["process_sort_keys"][rows * table.most_keys + at]
                yield f"{path}/keys/{at}", keys.astype(int) if enums[at] else keys
            for at, (local, each) in enumerate(point.kept.items()):
                note_enums(header, each.type)
                names = leaf_names(f"{path}/locals/{at}", each.type)
                for leaf_name, stored in zip(names, table.kept[point][local], strict=True):
                    yield from encode(leaf_name, stored.leaf, arrays[stored.name][rows])


def restore_processes(
    run: RunContext, header: Header, decoder: Decoder, is_whole: Callable[[Type, Array], Array]
) -> None:
    """Fill the tables of processes and resources, once the world has its entities.

    `is_whole` says which references of a type are to rows that the edited rules still have.
    """
    restorer = _ProcessRestorer(run, header, decoder, is_whole)
    if run.program.layout.processes:
        restorer.restore_resources()
    outlines = outlines_of(run.scenario.model)
    for rank, (name, saved) in enumerate(header.processes.items()):
        old, new = tuple(map(Line._make, saved.outline)), outlines.get(name, Outline([]))
        found = matching_waits(old, tuple(new.lines))
        spans = {each.process.routine.span for each in new.points.values()}
        span = spans.pop() if len(spans) == 1 else None
        for at, wait in enumerate(saved.waits):
            if wait.line >= len(old) or not old[wait.line].form:
                raise Damaged(f"a wait of `{name}` is not in its outline")
            if wait.rows:
                text, point = old[wait.line].text, new.points.get(found.get(wait.line, -1))
                restorer.restore_wait(
                    _Saved(f"processes/{rank}/{at}", name, text, span, wait), point
                )
    if run.program.layout.processes:
        restorer.link()


def check_resources(run: RunContext, header: Header, decoder: Decoder) -> None:
    """Raise if a process holds or wants a resource whose var or field has been dropped.

    It would go on serving beside the one that has taken its place.
    """
    table, arrays, count = run.program.layout.processes, run.world.memory.arrays, header.resources
    if not (table and count):
        return
    is_lost = decoder.bools("resources/is_named", count) & ~_named_resources(run)[:count]
    is_lost[0] = False
    for row in waiting_rows(run.state).tolist() if is_lost.any() else ():
        point = point_of(run.state, row)
        in_use = [*zip(point.held, arrays["process_held"][row * table.most_held :], strict=False)]
        if isinstance(point.wait, t.Using):
            in_use.append((point.wait, arrays["process_wanted"][row]))
        for using in (using for using, resource in in_use if is_lost[resource]):
            message = (
                f"a process of `{point.process.name}` holds or waits for a resource here, "
                "but the var or field of that resource has been removed or renamed"
            )
            help = "keep the old name, or continue from a time when the resource is not in use"
            raise CannotGoOn(Diagnostic(Code.MISMATCH, message, using.heading, help=help))


class _Saved(NamedTuple):
    """The saved processes of one wait point, with what a message needs to name them."""

    path: str
    name: str
    text: str
    # Where the hook now is, if the rules have just one that could be it.
    span: Span | None
    wait: SavedWait

    def error(self, cause: str, help: str, point: WaitPoint | None = None) -> CannotGoOn:
        """Return the error for processes that cannot continue under the edited rules."""
        who = counted(self.wait.rows, "process")
        message = f"{who} of `{self.name}` cannot continue from `{self.text}`: {cause}"
        span = heading_of(point.wait) if point else self.span
        return CannotGoOn(Diagnostic(Code.MISMATCH, message, span, help=help))


def _shown(name: str) -> str:
    """Return a name of `WaitPoint.kept` as a message gives it."""
    *functions, local = name.rstrip("'").split(": ")
    return (local if " " in local else f"`{local}`") + "".join(f" in `{f}`" for f in functions[-1:])


class _ProcessRestorer:
    """The steps of restoring one snapshot's processes."""

    def __init__(
        self,
        run: RunContext,
        header: Header,
        decoder: Decoder,
        is_whole: Callable[[Type, Array], Array],
    ) -> None:
        self.run, self.header, self.decoder, self.is_whole = run, header, decoder, is_whole
        self.memory, self.scalars, self.layout = run.world.memory, run.scalars, run.program.layout
        self.arrays = self.memory.arrays

    @property
    def table(self) -> ProcessTable:
        assert self.layout.processes
        return self.layout.processes

    def restore_resources(self) -> None:
        """Fill the table of resources, with no unit busy, and give that of processes its row 0."""
        decoder, count, arrays = self.decoder, self.header.resources, self.arrays
        capacities = decoder.ints("resources/capacity", count, 0) if count else np.zeros(1, int)
        if capacities[0]:
            raise Damaged("`resources/capacity` holds a value that is out of range")
        rows = self.scalars.process_resource_count = self.memory.put("process_capacity", capacities)
        self.scalars.process_resources_kept = rows
        for name in ("busy", "waiting", "first_queued", "busy_time", "open_time", "metered"):
            arrays[PREFIX + name][:rows] = 0
        if count:
            metered = decoder.times("resources/metered", count, 0, decoder.saved_time)
            self.memory.put("process_metered", metered.clip(0, self.scalars.units))
        for name in ("busy_time", "open_time") if count and self._keeps_totals() else ():
            self.memory.put(PREFIX + name, decoder.column(f"resources/{name}", types.FLOAT, count))
        self._add_rows(1)

    def _keeps_totals(self) -> bool:
        """Return whether the saved use of resources still counts. Raise if only part of it does."""
        warm_up = float(self.run.world.warm_up)
        if warm_up == self.header.warm_up:
            return True
        for usage in ModelCode(self.layout.model).all(t.Usage):
            if usage.name == "utilisation" and warm_up < self.scalars.now:
                message = (
                    f"`warm_up` was {self.header.warm_up:g}s up to tick {self.header.tick:,}, "
                    "so utilisation cannot be counted from a different time before that tick"
                )
                help = "keep `warm_up`, make it later than that tick, or start again"
                raise CannotGoOn(Diagnostic(Code.SETTING, message, usage.span, help=help))
        return False

    def _add_rows(self, count: int) -> Array:
        """Add empty rows to the table of processes, and return them."""
        table, first = self.table, self.scalars.process_count
        end = self.scalars.process_count = first + count
        self.memory.reserve(table.alive, end)
        for name, width in (("held", table.most_held), ("sort_keys", table.most_keys)):
            self.memory.reserve(PREFIX + name, end * width)
            self.arrays[PREFIX + name][first * width : end * width] = 0
        for name, value in (("alive", False), ("owner", -1), ("timer_position", 0), ("origin", 0)):
            if PREFIX + name in self.arrays:
                self.arrays[PREFIX + name][first:end] = value
        for column in table.columns:
            self.arrays[column.name][first:end] = zero_of(column.leaf)
        return np.arange(first, end)

    def restore_wait(self, saved: _Saved, point: WaitPoint | None) -> None:
        """Restore the processes of one wait at its point in the present rules, if it has one.

        Those whose entity or behavior has been dropped from the rules go with it.
        """
        decoder, header, path, count = self.decoder, self.header, saved.path, saved.wait.rows
        owners = decoder.references(f"{path}/owner", self.run.state.tables, count)
        stays = decoder.ints(f"{path}/owner", count) < 0
        for each in self.run.state.tables:
            mask, slots = references_into(each.number, owners)
            stays[mask] = self.arrays[each.alive][slots]
        if not stays.any():
            return
        if not point:
            help = "keep the wait and the lines around it, and do not both move and edit it"
            raise saved.error(
                "that wait has been removed, or cannot be told apart from another", help
            )
        self._check_fit(saved, point, owners[stays])
        rows, table = self._add_rows(int(stays.sum())), self.table
        columns = {
            "owner": owners,
            "key": decoder.ints(f"{path}/key", count, 0).astype(np.int64),
            "serial": decoder.increasing(f"{path}/serial", count, header.last_waiting),
            "since": decoder.times(f"{path}/since", count, 0, decoder.saved_time),
            "depth": decoder.ints(f"{path}/depth", count, 0, 2**31 - 1),
            "due": self._dues(saved, point),
        }
        if header.seed != self.run.world.seed:
            # A different seed gives different random numbers, even to running processes.
            columns["key"] ^= self.scalars.seed_key & MAX_INT
        if isinstance(point.wait, t.Using):
            columns["wanted"] = decoder.column(f"{path}/wanted", types.RESOURCE, count)
        for name, values in columns.items():
            self.arrays[PREFIX + name][rows] = values[stays]
        self.arrays[table.alive][rows], self.arrays["process_point"][rows] = True, point.number
        self.arrays["process_status"][rows] = _STATUSES[type(point.wait)]
        for at in range(saved.wait.held):
            units = decoder.ints(f"{path}/held/{at}", count, 1, header.resources - 1)[stays]
            self.arrays["process_held"][rows * table.most_held + at] = units
            np.add.at(self.arrays["process_busy"], units, 1)
        for at, enum in enumerate(saved.wait.keys[: len(point.sort_keys)]):
            keys = self._sort_keys(f"{path}/keys/{at}", enum, stays)
            self.arrays["process_sort_keys"][rows * table.most_keys + at] = keys[stays]
        self._restore_locals(saved, point, rows, stays)

    def _sort_keys(self, name: str, enum_name: str, stays: Array) -> Array:
        """Return a column of keys. The values of an enum get the ranks that they have now."""
        enum = self.layout.model.types.get(enum_name)
        leaf = enum if isinstance(enum, types.Enum) else types.INT if enum_name else types.FLOAT
        return self.decoder.whole_column(name, leaf, len(stays), stays)

    def _check_fit(self, saved: _Saved, point: WaitPoint, owners: Array) -> None:
        """Raise unless the point is in as many `using` blocks, and its hook serves these owners."""
        if saved.wait.held != len(point.held):
            before = counted(saved.wait.held, "`using` block")
            cause = f"that wait was in {before}, and is now in {len(point.held)}"
            raise saved.error(cause, "keep the `using` blocks around it", point)
        routine, is_served = point.process.routine, np.zeros(len(owners), bool)
        for table in self.layout.tables_of(routine.behavior):
            mask, slots = references_into(table.number, owners)
            owners = np.full(len(owners), -1)
            owners[mask] = self.arrays[table.owner][slots]
        for table in self.layout.hosts_of(point.process):
            is_served |= references_into(table.number, owners)[0]
        if not (is_served if routine.subject else owners < 0).all():
            raise saved.error(
                "the hook now applies to a different kind", "keep the hook's kind", point
            )

    def _dues(self, saved: _Saved, point: WaitPoint) -> Array:
        """Return when each wait ends at the latest. One that has lost its `within` has no limit."""
        decoder, count = self.decoder, saved.wait.rows
        earliest = max(self.scalars.units - self.scalars.units_a_tick, 0)
        dues = decoder.times(f"{saved.path}/due", count, 0).clip(earliest)
        is_timed = decoder.bools(f"{saved.path}/is_timed", count)
        if isinstance(point.wait, t.Wait):
            return np.asarray(dues)
        return np.where(is_timed & bool(point.wait.within), dues, UNTIMED)

    def _restore_locals(self, saved: _Saved, point: WaitPoint, rows: Array, stays: Array) -> None:
        """Give the processes each value that the point keeps, or raise if they lack one."""
        ranks = {name: rank for rank, name in enumerate(saved.wait.locals)}
        # For an optional event, which of the processes have one.
        flags: dict[t.Local, Array] = {}
        for name, kept in point.kept.items():
            columns, is_in_use = self.table.kept[point][name], flags.get(kept.local, True) & stays
            if name not in ranks and kept.field and self._was_added(kept):
                words = default_words(self.run, kept.field)
                for column, word in zip(columns, words, strict=True):
                    self.arrays[column.name][rows] = from_plain_word(column.leaf, word)
                continue
            self._check_local(saved, point, name, kept.type)
            names = leaf_names(f"{saved.path}/locals/{ranks[name]}", kept.type)
            for leaf_name, column in zip(names, columns, strict=True):
                values = self.decoder.whole_column(leaf_name, column.leaf, len(stays), is_in_use)
                if types.is_packed(kept.type):
                    check_packed(leaf_name, values, kept.type.size, kept.type.innermost)
                if is_reference(column.leaf):
                    values = np.where(self.is_whole(column.leaf, values), values, -1)
                    if types.needs_a_value(column.leaf) and (is_in_use & (values < 0)).any():
                        cause = f"the kind of {_shown(name)} has been removed"
                        raise saved.error(cause, "keep that kind", point)
                self.arrays[column.name][rows] = values[stays]
                flags |= {kept.local: values} if kept.is_flag else {}

    def _was_added(self, kept: Kept) -> bool:
        """Return whether a field of an event is one that the saved rules did not have."""
        past, event = self.run.past, types.event_of(kept.local.type)
        before = past.scenario.model.types.get(event.name) if past and event else None
        return isinstance(before, types.Event) and bool(
            kept.field and kept.field.name not in before.fields
        )

    def _check_local(self, saved: _Saved, point: WaitPoint, name: str, type: Type) -> None:
        """Raise unless the saved processes kept a value of this name and type."""
        shown = _shown(name)
        if name not in saved.wait.locals:
            help = "keep its old name, compute it after the wait, or store it in a field"
            raise saved.error(
                f"the edited code needs {shown} after that wait, but it was not saved", help, point
            )
        if saved.wait.locals[name] != str(type):
            raise saved.error(f"the type of {shown} has changed", "keep its type", point)
        # Items go by their names, except in a packed value.
        form = list if types.is_packed(type) else sorted
        for enum in type.enums if isinstance(type, types.PerEnum) else ():
            if form(self.header.enums.get(enum.name, ())) != form(enum.values):
                cause = f"{shown} has an item for each value of `{enum}`, and those have changed"
                raise saved.error(
                    cause, "leave the enum unchanged, or store the value in a field", point
                )

    def link(self) -> None:
        """Enter the processes in their queues, within the limit on their number."""
        living = self.scalars.process_living = self.scalars.process_count - 1
        self.scalars.process_early_peak = living
        if living > self.scalars.max_processes:
            message = f"the saved world has {living:,} waiting processes, more than the limit"
            raise CannotGoOn(
                Diagnostic(Code.LIMIT, message, help="raise `limits.waiting_processes`")
            )
        if living:
            self.run.world.submit(self.run.program.reentry(), waiting_rows(self.run.state))
