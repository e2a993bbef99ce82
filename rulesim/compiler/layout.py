"""Decides where a model's state is kept, and declares that memory in the program's `Library`.

Each kind and behavior gets a table, with an array (a *column*) for each scalar part of each field.
Params and vars get scalars. The lowering and the runtime both look up here the names by which
kernels know that memory. An index is a copy of a template from `kernel/lib/`, known by the *prefix*
that starts all its names.

Rows stay in order of birth. A reference is a row's number (its *slot*), or -1 for `none`. Where it
could point into one of several tables it is *tagged*, with the table's number in its low bits.

Memory that only rule bodies need, such as an index, is declared last or has room left for it. So
editing one rule moves nothing, and the cached machine code of the other rules stays valid.
"""

from dataclasses import dataclass, field
from functools import reduce

from rulesim.compiler.columns import Column
from rulesim.compiler.options import Options
from rulesim.compiler.process_layout import ProcessTable
from rulesim.compiler.shortcuts import OrderedIndex, Shortcuts
from rulesim.kernel.intrinsics import DERIVED, HOST, STATE
from rulesim.kernel.lib.random.rng import bucket_bits
from rulesim.kernel.library import Library
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.nodes import Terrain
from rulesim.language.ir.parts import dtype_of, leaves, sort_of
from rulesim.language.ir.processes import Process
from rulesim.language.ir.types import Behavior, Entity, Event, Field, Type

TAG_BITS = 10
TAG_MASK = (1 << TAG_BITS) - 1
# An event's record starts with the serial that traces know it by.
EVENT_HEADER = 1
_ALWAYS_INCLUDED = (
    *("core/state", "core/clock", "core/scheduler", "random/rng", "core/maths", "core/sorting"),
    *("core/lists", "core/space", "core/memos", "core/stencils", "core/seeds"),
    *("core/wait_samples", "random/distributions", "core/dice"),
)


@dataclass(eq=False)
class RecordTable:
    """The names of the arrays, scalars and indexes that hold one kind's or behavior's rows.

    An empty name means that this table has no such array or index.
    """

    record: Entity | Behavior
    # Its position among the tables, which is the tag of a reference to it.
    number: int
    fields: dict[str, list[Column]] = field(default_factory=dict)
    # For each rule with `every`: when it was last due, and the time carried over.
    clocks: dict[Rule, list[Column]] = field(default_factory=dict)
    # The column of each row's list of behaviors, if the kind can have any.
    behaviors: str = ""
    # For each event that can be cancelled, a column: a row ignores serials up to its value.
    cancelled: dict[Event, str] = field(default_factory=dict)
    # For each event, a column with the head of a ring: of the processes that it has begun on a row,
    # and of those that wait for it to be delivered to the row.
    begun: dict[Event, Column] = field(default_factory=dict)
    listeners: dict[Event, Column] = field(default_factory=dict)
    # For a `renewed` behavior: whether each field was given, and by which traced statement.
    given: dict[str, str] = field(default_factory=dict)
    given_by: str = ""
    # The prefixes of its copies of `radius_index` and `cell_index`, where it has them.
    radius_index: str = ""
    cell_index: str = ""
    # The name of the field that its `cell_index` keeps a copy of.
    marked: str = ""
    # The indexes that rules keep up to date. A metric or a view rebuilds the others as needed.
    indexes: list[str] = field(default_factory=list)
    # The prefix of its `key_index`.
    key_index: str = ""
    # The copies of `adjacency` and `link_paths` that hold its slots, which compaction makes stale.
    link_indexes: list[str] = field(default_factory=list)
    # For each field of a link: the copies of `link_paths` that take the field as their cost.
    costs: dict[str, list[str]] = field(default_factory=dict)
    # The prefix of each rule's `agenda`, and of the `write_stamps` of each field that those read.
    agendas: dict[Rule, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = self.name = f"t{self.number}"
        self.is_cell = isinstance(self.record, Entity) and self.record.is_cell
        # `id` is the number that users know an entity by; `owner` is a behavior's entity, tagged.
        self.alive, self.key = f"{name}_alive", f"{name}_key"
        self.id, self.owner = f"{name}_id", f"{name}_owner"
        # The rows from `count` up to `made` are born when the simultaneous rule that made them
        # ends.
        self.count, self.made = f"world.{name}_count", f"world.{name}_made"
        # `waste` counts the dead rows stepped over in all ticks since the last compaction.
        self.living, self.waste = f"world.{name}_living", f"world.{name}_waste"
        # Compaction moves no row below the floor, since a test's local variable may point to it.
        self.floor = f"world.{name}_floor"
        self.all_alive = f"({self.living} == {self.count})"
        # Whether a list of these entities may hold a gap, where one was removed.
        self.has_gaps = f"world.{name}_has_gaps"
        # Whether a row was born, died or moved since a metric or a view last used the indexes.
        self.dirty = f"world.{name}_dirty"

    @property
    def ring_heads(self) -> list[str]:
        """The arrays of `begun` and `listeners`."""
        return [each.name for each in (*self.begun.values(), *self.listeners.values())]


@dataclass
class TableArrays:
    """The arrays of a `table` declaration, a sheet of constants that rules can read."""

    # The prefix of its copies of `random/rows` and, if it has keys, `indexes/table_keys`.
    prefix: str
    # For each column, the array of its cells' words.
    cells: dict[str, str]


@dataclass(eq=False)
class WaitingTable:
    """The names of the arrays that hold one type of event sent with `after`, in the order sent."""

    event: Event
    name: str
    fields: dict[str, list[Column]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = self.name
        # `kept` is how many rows were left when delivered and cancelled events were last removed.
        self.count, self.kept = f"world.{name}_count", f"world.{name}_kept"
        self.alive, self.due, self.target = f"{name}_alive", f"{name}_due", f"{name}_target"
        # `serial` numbers all waiting events in order. `origin` is the number that traces show.
        self.key, self.serial, self.origin = f"{name}_key", f"{name}_serial", f"{name}_origin"
        self.depth, self.index = f"{name}_depth", f"{name}_heap_"
        # For an event sent to the world: serials up to this one are cancelled.
        self.cancelled = f"world.{name}_cancelled"

    @property
    def header(self) -> list[str]:
        """The arrays that every waiting event has, whatever its fields."""
        return [self.due, self.target, self.key, self.serial, self.origin, self.depth]

    @property
    def columns(self) -> list[Column]:
        """The columns of all the event's fields."""
        return [column for columns in self.fields.values() for column in columns]


class Layout:
    """All the memory of one program, with a `library` that holds it and the support kernels."""

    def __init__(self, model: CheckedModel, options: Options, shortcuts: Shortcuts) -> None:
        self.model, self.single, self._shortcuts = model, options.single, shortcuts
        self.uses_cells = model.uses_cells or options.adds_cells
        self.library = library = Library()
        edges = model.space.edges if model.space else "open"
        self.wraps = edges == "wrap"
        self._space = {
            "WRAPS": self.wraps,
            "BOUNDED": edges == "bounded",
            "SINGLE": self.single,
            "HEX": model.is_hex,
        }
        given = self._space | {"IN_PLACE": shortcuts.changes_lists_in_place}
        for module in _ALWAYS_INCLUDED:
            library.include(module, given=given)

        records: list[Entity | Behavior] = [*model.kinds, *model.behaviors]
        self.tables = {record: RecordTable(record, number) for number, record in enumerate(records)}
        for table in self.tables.values():
            self._add_columns(table)
        values = (model.globals[name] for space, name in model.declarations if space == "value")
        self.globals = {
            each.name: self._scalars(f"g{rank}", leaves(each.type))
            for rank, each in enumerate(each for each in values if each.word != "const")
        }
        self.declared_tables = {
            table: self._add_table(f"d{rank}_", table) for rank, table in enumerate(model.tables)
        }
        self.world_clocks: dict[Rule, list[Column]] = {}
        for rank, rule in enumerate(rule for rule in model.rules if rule.every):
            if not rule.subject:
                self.world_clocks[rule] = self._scalars(f"c{rank}", [types.TIMER] * 2)
            for table in self.tables_of(rule.behavior or rule.subject):
                names = (f"{table.name}_c{rank}_{part}" for part in ("due", "carry"))
                table.clocks[rule] = [
                    Column(library.array(n, "i8", STATE, table.alive), types.TIMER) for n in names
                ]
        self.waiting = {
            event: self._add_waiting(WaitingTable(event, f"w{rank}"))
            for rank, event in enumerate(model.events)
            if event.waits or event in options.extra_waiting
        }
        self.processes = (
            self._add_processes(options.trace) if model.processes or model.resources else None
        )
        # Whether anything can be due at a time between two ticks.
        self.has_exact_times = bool(self.waiting or model.processes)
        # The prefix of each link's adjacency index. A one-way link has one for each value of
        # `incoming`.
        self.adjacencies = {
            (link, incoming): self._add_adjacency(link, incoming)
            for link in model.links
            for incoming in ((False, True) if link.is_one_way else (False,))
        }
        for table in self.tables.values():
            self._add_indexes(table)
        self.routes = {
            route: self._add_route(f"r{rank}_", route) for rank, route in enumerate(model.routes)
        }
        self.link_routes = {
            route: self._add_link_route(f"lr{rank}_", *route)
            for rank, route in enumerate(model.link_routes)
        }
        for table in self.tables.values():
            self._add_agendas(table)
        # For each cached const list: the scalars that hold it, and when it was made.
        self.cached_consts = {
            const: [library.scalar(f"k{rank}_{part}", "int", DERIVED) for part in ("list", "made")]
            for rank, const in enumerate(shortcuts.cached_consts)
        }
        # For each pooled metric, by name: the prefix of its copy of `core/pool`.
        self.pools = {name: f"p{rank}_" for rank, name in enumerate(model.pools)}
        for name, prefix in self.pools.items():
            library.include("core/pool", prefix, {"KEYS": len(model.pools[name].keys)})
        # For each kind and event that is exported: the array of its rows.
        exported = [r for r in (*model.kinds, *model.events) if r.name in options.exports]
        self.exports = {record: f"x{rank}" for rank, record in enumerate(exported)}
        for array in self.exports.values():
            library.array(array, "i8", HOST)
            library.scalar(f"{array}_size", "int", HOST)
        # The prefix of the `list_index` for each type of item, and of each `ordered_index`.
        self.list_indexes = {
            item: self._add_list_index(f"l{rank}_")
            for rank, item in enumerate(shortcuts.indexed_lists)
        }
        plans = dict.fromkeys(each.index for each in shortcuts.ordered.values())
        self.ordered = {each: self._add_ordered(f"o{n}_", each) for n, each in enumerate(plans)}
        # How many setups and rules there are, counting the delivery of due events as a rule.
        self.steps = len(model.setups) + self.has_exact_times + len(model.rules)
        self.search_scalars = self._add_search() if model.players else []

    def _add_search(self) -> list[str]:
        """Add the search with which players look ahead, and return the names of its scalars."""
        before = len(self.library.scalars)
        given = {"SETUPS": len(self.model.setups), "RULES_END": self.steps}
        self.library.include("players/decisions", given=given)
        return [f"world.{name}" for name in list(self.library.scalars)[before:]]

    def key_scan(self, table: RecordTable) -> str:
        """Return the prefix of a table's copy of `key_scan`, adding that copy if it is missing.

        It has no memory of its own, so it can be added at any time.
        """
        prefix = f"{table.name}_scan_"
        if f"{prefix}anyone" not in self.library.kernels:
            self.library.include("indexes/key_scan", prefix, self._rows_of(table))
        return prefix

    def _rows_of(self, table: RecordTable) -> dict[str, object]:
        """Return the names that an index's template needs, to work on this table's rows."""
        rows = {"count": table.count, "living": table.living, "alive": table.alive}
        return {**self._space, **rows, "key": table.key}

    def tables_of(self, type: Type | None) -> list[RecordTable]:
        """Return the tables that a reference of this type can point into."""
        inner = type and types.required(type)
        if isinstance(inner, Entity):
            return [self.tables[kind] for kind in inner.kinds]
        return [self.tables[inner]] if isinstance(inner, Behavior) else []

    def is_tagged(self, type: Type) -> bool:
        """Return whether a reference of this type carries its table's number."""
        return len(self.tables_of(type)) != 1

    @property
    def entity_tables(self) -> list[RecordTable]:
        return [table for table in self.tables.values() if isinstance(table.record, Entity)]

    @property
    def behavior_tables(self) -> list[RecordTable]:
        return [table for table in self.tables.values() if isinstance(table.record, Behavior)]

    @property
    def owner_tables(self) -> list[RecordTable]:
        """The tables of the kinds that can carry any behavior."""
        return [table for table in self.entity_tables if table.behaviors]

    def owners_of(self, behavior: Behavior) -> list[RecordTable]:
        """Return the tables of the kinds that can carry this behavior."""
        return [self.tables[kind] for kind in self.model.kinds if behavior.fits(kind)]

    def is_placed(self, table: RecordTable, name: str) -> bool:
        """Return whether a field is a position in the space, which is wrapped or clamped."""
        record = table.record
        return (
            name == "pos"
            and isinstance(record, Entity)
            and record.has_position
            and bool(self.model.space)
        )

    @staticmethod
    def event_offset(event: Event, name: str | None = None) -> int:
        """Return where a field starts in an event's record; with no name, the record's size."""
        offset = EVENT_HEADER
        for each in event.fields.values():
            if each.name == name:
                break
            offset += len(leaves(each.type))
        return offset

    def _scalars(self, prefix: str, parts: list[Type]) -> list[Column]:
        """Declare a scalar for each part of a value."""
        return [
            Column(self.library.scalar(f"{prefix}_{i}", sort_of(leaf), STATE), leaf)
            for i, leaf in enumerate(parts)
        ]

    def _add_table(self, prefix: str, table: Table) -> TableArrays:
        """Declare the arrays of a `table` declaration."""
        self.library.include("random/rows", prefix, {"BITS": bucket_bits(len(table.values))})
        if table.keys:
            self.library.include("indexes/table_keys", prefix, {"ROWS": len(table.values)})
        cells = {
            name: self.library.array(f"{prefix}c{rank}", "i8", STATE)
            for rank, name in enumerate(table.columns)
        }
        return TableArrays(prefix, cells)

    def _add_columns(self, table: RecordTable) -> None:
        """Declare a kind's or behavior's counters, bookkeeping arrays and columns."""
        library, record = self.library, table.record
        for scalar in (table.count, table.made, table.living, table.waste, table.floor):
            library.scalar(scalar.removeprefix("world."), "int", STATE)
        library.scalar(table.dirty.removeprefix("world."), "bool", DERIVED)
        library.scalar(table.has_gaps.removeprefix("world."), "bool", STATE)
        library.array(table.alive, "?", STATE)
        if not table.is_cell:
            library.array(table.key, "i8", STATE, table.alive)
            library.array(
                table.id if isinstance(record, Entity) else table.owner, "i8", STATE, table.alive
            )
        if isinstance(record, Entity) and any(b.fits(record) for b in self.model.behaviors):
            table.behaviors = library.array(f"{table.name}_behaviors", "i8", STATE, table.alive)
        for rank, each in enumerate(record.fields.values()):
            if not each.computed:
                parts = enumerate(leaves(each.type))
                table.fields[each.name] = [
                    self._column(table, f"f{rank}_{i}", leaf) for i, leaf in parts
                ]

        if isinstance(record, Behavior) and record.renewed:
            table.given_by = library.array(f"{table.name}_given_by", "i8", STATE, table.alive)
            for rank, name in enumerate(record.fields):
                table.given[name] = library.array(f"{table.name}_g{rank}", "?", STATE, table.alive)

    def _add_waiting(self, table: WaitingTable) -> WaitingTable:
        """Declare the memory of one type of waiting event, and the heap that sorts it by time."""
        library, event = self.library, table.event
        for scalar in (table.count, table.kept, table.cancelled):
            library.scalar(scalar.removeprefix("world."), "int", STATE)
        library.array(table.alive, "?", STATE)
        for name in table.header:
            library.array(name, "i8", STATE, table.alive)
        for rank, each in enumerate(event.fields.values()):
            table.fields[each.name] = [
                Column(f"{table.name}_f{rank}_{i}", leaf)
                for i, leaf in enumerate(leaves(each.type))
            ]
        for column in table.columns:
            library.array(column.name, dtype_of(column.leaf, False), STATE, table.alive)
        for receiver in self.receivers(event) if event.cancelled else ():
            name = f"{receiver.name}_{table.name}_cancelled"
            receiver.cancelled[event] = library.array(name, "i8", STATE, receiver.alive)
        given = {"count": table.count, "alive": table.alive, "due": table.due}
        library.include("core/timetable", table.index, given)
        return table

    def _add_processes(self, is_traced: bool) -> ProcessTable:
        """Declare the memory of processes and resources, and the rings that entities have."""
        model = self.model

        def heads(table: RecordTable, event: Event, word: str) -> Column:
            name = f"{table.name}_e{model.events.index(event)}_{word}"
            return Column(self.library.array(name, "i4", STATE, table.alive), types.INT)

        for process in model.processes.values():
            for table in self.hosts_of(process):
                if process.event and process.event not in table.begun:
                    table.begun[process.event] = heads(table, process.event, "begun")
        for event in (each for each in model.events if each.awaited):
            for table in self.receivers(event):
                table.listeners[event] = heads(table, event, "listeners")
        return ProcessTable(model, self.library, is_traced)

    def hosts_of(self, process: Process) -> list[RecordTable]:
        """Return the tables of the kinds that a process can run for."""
        receiving = self.receivers(process.event) if process.event else []
        return [each for each in self.tables_of(process.routine.subject) if each in receiving]

    def receivers(self, event: Event) -> list[RecordTable]:
        """Return the tables of the kinds that an event can be sent to."""
        return [self.tables[kind] for kind in self.model.kinds if event.reaches(kind)]

    def _column(self, table: RecordTable, name: str, leaf: Type) -> Column:
        """Declare one column of a table, and the array for its copy."""
        single = self.single and leaf is types.FLOAT
        dtype = dtype_of(leaf, single)
        # A simultaneous rule that changes a column shows others this copy of it.
        self.library.array(f"{table.name}_{name}_before", dtype, DERIVED)
        return Column(
            self.library.array(f"{table.name}_{name}", dtype, STATE, table.alive), leaf, single
        )

    def _add_indexes(self, table: RecordTable) -> None:
        """Add the indexes that the passes planned for a kind, and leave room for the others."""
        if table.is_cell or not isinstance(table.record, Entity):
            return
        if table.record in self._shortcuts.key_indexes:
            table.key_index = f"{table.name}_keys_"
            scan = {"scan": f"{self.key_scan(table)}anyone"}
            self.library.include("indexes/key_index", table.key_index, self._rows_of(table) | scan)
        else:
            self.library.leave_room_for("indexes/key_index")
        if not self.is_placed(table, "pos"):
            return
        x, y = table.fields["pos"]
        given = self._rows_of(table) | {"pos_x": x.name, "pos_y": y.name}
        if plan := self._shortcuts.radius_indexes.get(table.record):
            table.radius_index = f"{table.name}_near_"
            if plan.is_maintained:
                table.indexes.append(table.radius_index)
            self.library.include("indexes/radius_index", table.radius_index, given)
        else:
            self.library.leave_room_for("indexes/radius_index")
        if plan := self._shortcuts.cell_indexes.get(table.record):
            table.cell_index, table.marked = f"{table.name}_grid_", plan.marked
            if plan.is_maintained:
                table.indexes.append(table.cell_index)
            marks = table.fields[table.marked][0].name if table.marked else table.alive
            given |= {"MARKED": bool(table.marked), "mark_of": marks}
            given["HAS_VACANCIES"] = plan.has_vacancies
            self.library.include("indexes/cell_index", table.cell_index, given)
        else:
            self.library.leave_room_for("indexes/cell_index")

    def _add_agendas(self, table: RecordTable) -> None:
        """Add the agendas of a table's rules, and write stamps for the fields that those read."""
        agendas = {r: a for r, a in self._shortcuts.agendas.items() if table.record in a.holders}
        for rank, name in enumerate(table.fields):
            if readers := [each for each in agendas.values() if name in each.fields]:
                table.stamps[name] = f"{table.name}_s{rank}_"
                wakes_others = any(each.wakes_others for each in readers)
                given = {"WAKING_TABLE": table.number + 1 if wakes_others else 0}
                self.library.include("indexes/write_stamps", table.stamps[name], given)
        for rank, rule in enumerate(agendas):
            table.agendas[rule] = prefix = f"{table.name}_a{rank}_"
            kernels = {name: prefix + name for name in ("wake", "cover_stamps", "last_write")}
            rows = self._rows_of(table) | {"TABLE": table.number}
            self.library.include("indexes/agenda", prefix, rows | kernels)

    def _add_list_index(self, prefix: str) -> str:
        """Add the index of the long lists of one type, and return its prefix."""
        kernels = {name: prefix + name for name in ("exists", "note_gap", "overwritten")}
        self.library.include("indexes/list_index", prefix, kernels)
        return prefix

    def _add_ordered(self, prefix: str, index: OrderedIndex) -> str:
        """Add an ordered index, and return its prefix."""
        tables = self.tables_of(index.item.type)
        given = {
            **{name: prefix + name for name in ("rows_of", "describe", "identity_of")},
            "KEYS": len(index.keys) + index.ends_with_age,
            "REFERENCES": len(index.reads.references),
            "OF_LISTS": index.of_lists,
            "OF_ENTITY_LISTS": index.of_lists and bool(tables),
            "TABLES": 1 if index.of_lists else len(tables),
        }
        self.library.include("indexes/ordered_index", prefix, given)
        return prefix

    def _add_route(self, prefix: str, terrain: Terrain) -> str:
        """Add the pathfinder over cells for one terrain, and return its prefix."""
        assert self.model.cell
        cells, (through, cost, diagonal, corners) = self.tables[self.model.cell], terrain
        given = {
            **self._space,
            "DIAGONAL": diagonal,
            "CORNERS": corners,
            "EVERYWHERE": not through,
            "CACHES": self._shortcuts.remembers_paths,
            "passable": cells.fields[through.name][0].name if through else cells.alive,
            "cost_of": cells.fields[cost.name][0].name if cost else "",
        }
        self.library.include("paths/grid_steps", given=self._space)
        self.library.include("paths/costed_paths" if cost else "paths/pathfinding", prefix, given)
        return prefix

    def _add_adjacency(self, link: Entity, incoming: bool) -> str:
        """Add the index of the links that leave each node, or enter it. Return its prefix."""
        table, (near, far) = self.tables[link], link.ends(incoming)
        prefix, nodes = f"{table.name}_{near.name}_", self.tables_of(near.type)
        given = self._rows_of(table) | {
            "near": table.fields[near.name][0].name,
            "far": table.fields[far.name][0].name,
            "BOTH_WAYS": not link.is_one_way,
            "FIRST_TABLE": nodes[0].number if nodes else 0,
            "TABLES": _span(nodes),
            "IS_FAR_TAGGED": self.is_tagged(far.type),
            "TAG_BITS": TAG_BITS,
            "TAG_MASK": TAG_MASK,
        }
        self.library.include("indexes/adjacency", prefix, given)
        for each in (table, *nodes, *self.tables_of(far.type)):
            each.link_indexes.append(prefix)
        return prefix

    def _add_link_route(self, prefix: str, link: Entity, cost: Field | None) -> str:
        """Add the shortest-path search over a kind of link, and return its prefix."""
        table, nodes = self.tables[link], self.tables_of(link.ends()[0].type)
        backward = self.adjacencies[link, link.is_one_way]
        given = self._rows_of(table) | {"COST": 1, "CACHES": self._shortcuts.remembers_paths}
        given |= {n: backward + n for n in ("refresh", "node_of", "ref_of", "other_at", "slots")}
        given["links_at"] = f"{backward}stretch"
        given |= {end.name: table.fields[end.name][0].name for end in link.ends()}
        rows = reduce("max({}, {})".format, (each.count for each in nodes), "0")
        given["NODES"] = f"({rows} * {_span(nodes)})"
        if cost:
            column = table.fields[cost.name][0].name
            given["COST"] = f"{column}_before[link] if is_frozen else {column}[link]"
            table.costs.setdefault(cost.name, []).append(prefix)
        self.library.include("paths/link_paths", prefix, given)
        for each in (table, *nodes):
            each.link_indexes.append(prefix)
        return prefix


def count_rows(tables: list[RecordTable]) -> str:
    """Return the code for the number of rows in these tables, living or dead."""
    return " + ".join(table.count for table in tables) or "0"


def count_living(tables: list[RecordTable]) -> str:
    """Return the code for the number of living rows in these tables."""
    return " + ".join(table.living for table in tables) or "0"


def _span(tables: list[RecordTable]) -> int:
    """Return how many table numbers there are from the first of these tables to the last."""
    return tables[-1].number - tables[0].number + 1 if tables else 1
