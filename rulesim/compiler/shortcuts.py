"""The optimisations that the passes have proved safe, in a form that the lowering can look up.

The lowering has a simple, slow way to do everything, and departs from it only where `Shortcuts`
allows. The passes in `passes/` fill it in. An empty `Shortcuts` turns every optimisation off.

A *turn* is one run of a rule's body for one entity. In a *simultaneous* rule, each turn sees the
other entities as they were when the rule began; in a *sequential* rule, it sees earlier turns'
changes.
"""

from dataclasses import dataclass, field

from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.types import Entity, Field, Record, Type

# A kind or behavior, and the name of one of its fields.
FieldOf = tuple[Record, str]


@dataclass
class IndexPlan:
    """How one spatial index of a kind is to be built."""

    # Rules keep the index up to date. Otherwise only observers use it, and rebuild it on demand.
    is_maintained: bool = False
    # For an index by cell: whether it can also find the vacant cells.
    has_vacancies: bool = False
    # For an index by cell: the field of which it keeps a copy for each cell, if any.
    marked: str = ""


@dataclass
class Footprint:
    """What a simultaneous rule may write and search, which decides what it must prepare."""

    # The fields that an entity may write on itself or its behaviors. Such writes happen at once.
    own_writes: set[FieldOf]
    # Those of them that other entities may read. Their columns are copied before the first turn.
    snapshots: set[FieldOf]
    # The kinds that it may search, and whether it may ask for paths.
    searched: set[Entity]
    finds_paths: bool
    # The kinds that it may pick from.
    picked: set[Entity]


@dataclass
class Prefetch:
    """The memory that a rule's turn is likely to touch, so that it can be fetched in advance."""

    # The rule's `where`, if it is safe to evaluate before the turn.
    condition: t.Expr | None
    # The fields that a turn reads or writes.
    fields: set[FieldOf]
    # The kinds that it searches with `near`, and those that it searches by cell.
    by_distance: set[Entity]
    by_cell: set[Entity]
    # Whether it may move or destroy an entity, and whether it draws random numbers.
    moves: bool
    draws: bool
    # The entity's own lists and links, each with the conditions under which a turn reads it.
    followed: list[tuple[t.Items | t.Linked, list[t.Expr]]]


@dataclass
class WakeCondition:
    """A condition, in a form that gives the earliest time at which it could hold.

    Its `form` says what `value` means:

    - `holds`: a condition that the passing of time alone cannot make true.
    - `timer`, `tick` or `now`: a timer, a tick number or a time in seconds that must be reached.
    - `every`: the interval of a rule's `every` clause.
    - `either` or `all`: the whole condition, of which one or all of the `operands` must hold.
    """

    form: str
    value: t.Expr
    operands: list["WakeCondition"] = field(default_factory=list)


@dataclass
class Agenda:
    """The plan for a rule's *agenda*: an index of the earliest time at which each row can act.

    If there are no `conditions`, the time comes from the rule's `every`; or the agenda only serves
    to list the entities that carry the rule's behavior.
    """

    # The kinds, or the behavior, whose rows the agenda covers.
    holders: list[Record]
    # The fields that the times depend on. A write to one makes the agenda look at its row again.
    fields: set[str]
    # The parts of the rule's `where` that the times are computed from.
    conditions: list[WakeCondition]
    # The rule is sequential, and one turn may make another entity due before the rule ends.
    wakes_others: bool


@dataclass(eq=False)
class Memo:
    """The plan for caching a query's answers, which depend only on `inputs` while `scope` runs."""

    scope: Rule | t.Query | t.For | t.While
    inputs: list[t.Expr]
    # In a simultaneous rule: the fields that the query reads and that an entity may have changed on
    # itself. Only that entity sees its change, so a cached answer may be wrong for it.
    own_fields: set[FieldOf] = field(default_factory=set)
    # The query is a count, which can be corrected by counting that one entity again.
    is_correctable: bool = False


@dataclass
class Dependence:
    """What an item's keys and conditions read, besides the params."""

    own_fields: set[FieldOf] = field(default_factory=set)
    # Those of the item's fields that hold one reference, as an ordered set; and the fields that are
    # read from the entities that they refer to. Such an entity's death changes the reference too.
    references: dict[Field, None] = field(default_factory=dict)
    referred_fields: set[FieldOf] = field(default_factory=set)
    # The fields that are read from any other entity, and the kinds of any other references.
    other_fields: set[FieldOf] = field(default_factory=set)
    other_kinds: set[Record] = field(default_factory=set)

    @property
    def fields(self) -> set[FieldOf]:
        return self.own_fields | self.referred_fields | self.other_fields


@dataclass(eq=False)
class OrderedIndex:
    """The plan for an index of items by their keys. `passes/ordering.py` explains the terms."""

    # The local that stands for the item in the expressions below.
    item: t.Local
    # Whether it covers the lists of such items, and not a whole kind.
    of_lists: bool
    conditions: list[t.Expr]
    groupings: list[t.Expr]
    keys: list[t.Expr]
    # Whether the greatest keys are the best, and whether the order of the source is the last key.
    is_descending: bool
    ends_with_age: bool
    # Whether the key is a weight, for which a negative value is a fault.
    has_weights: bool
    reads: Dependence


@dataclass
class OrderedQuery:
    """The plan for answering a query from an ordered index."""

    index: OrderedIndex
    # The value that each of the index's groupings must have, and the rest of the query's `where`.
    wanted: list[t.Expr]
    residue: list[t.Expr]


@dataclass
class Stencil:
    """The plan for running a rule over cells with each cell's neighbours at fixed offsets."""

    # The searches of the cells around `self`. Each has its (across, down) steps, if its reach is a
    # small constant.
    searches: dict[t.Nearby, list[tuple[int, int]] | None]
    # A turn changes only its own cell, so one that fails can be undone and run again.
    is_repeatable: bool
    # A turn needs its cell's coordinates, so the grid is run one row at a time.
    needs_rows: bool


@dataclass
class Shortcuts:
    """All that the passes have proved about one model. Each pass's docstring says more."""

    # The expressions whose values are known at compile time.
    constants: dict[t.Expr, t.Constant] = field(default_factory=dict)
    # The expressions whose floats are sure to be finite, and those sure not to be NaN.
    finite: set[t.Expr] = field(default_factory=set)
    never_nan: set[t.Expr] = field(default_factory=set)
    # Positions that are sure to be inside the space.
    inside: set[t.Expr] = field(default_factory=set)
    # Positions that are copied from an entity or a cell, and so need no wrapping or clamping.
    placed: set[t.Expr] = field(default_factory=set)
    # For a comparison of a length with a fixed bound, the call that returns the length's square.
    squares: dict[t.Binary, t.BuiltinCall] = field(default_factory=dict)

    # The kinds that are indexed for `near`, and those that are indexed by cell.
    radius_indexes: dict[Entity, IndexPlan] = field(default_factory=dict)
    cell_indexes: dict[Entity, IndexPlan] = field(default_factory=dict)
    remembers_paths: bool = False
    follows_links_by_index: bool = False
    # The kinds that are indexed for `pick`.
    key_indexes: set[Entity] = field(default_factory=set)

    changes_lists_in_place: bool = False
    # Reads of a list that neither keep it nor overlap a change to it. They leave it unshared.
    borrowed: set[t.Expr] = field(default_factory=set)
    # The queries that count or index a list without a loop.
    ranked: set[t.Query] = field(default_factory=set)
    # The lists that are written out as a loop's source, and whose items stay in variables.
    unallocated: set[t.Expr] = field(default_factory=set)
    # The types of item whose long lists are indexed.
    indexed_lists: list[Type] = field(default_factory=list)
    # For each `x in xs` that such an index can answer, the `x`.
    memberships: dict[t.Query, t.Expr] = field(default_factory=dict)
    # The queries for a best item that an ordered index can answer.
    ordered: dict[t.Query, OrderedQuery] = field(default_factory=dict)
    # The const lists that are built once, and not at each use.
    cached_consts: list[t.Global] = field(default_factory=list)
    # The cached queries. The key has the simultaneous rule through which the cache lasts, or else
    # None.
    memos: dict[tuple[Rule | None, t.Query], Memo] = field(default_factory=dict)

    # Each `count(Kind)`, which reads a counter.
    live_counts: set[t.Query] = field(default_factory=set)
    # Counts that read a cell index's copy of a field, with that field and the value sought.
    counted_marks: dict[t.Query, tuple[Field, t.Expr]] = field(default_factory=dict)
    # Queries for the shortest of many paths, which abandon any longer than the best so far.
    bounded_paths: set[t.Query] = field(default_factory=set)
    # Each `around(Cell, 1)` on a square grid, which is a loop of fixed length.
    eight_cells: set[t.Source] = field(default_factory=set)
    # Each `cell_at(cell.pos + step)` on a square grid, which first tries a whole step.
    cell_steps: set[t.CellAt] = field(default_factory=set)

    # For a statement, the groups of queries that each share one loop just before it.
    fused: dict[t.Statement, list[list[t.Query]]] = field(default_factory=dict)
    # Sources whose entities may come in any order.
    unsorted: set[t.Source] = field(default_factory=set)
    # Sources whose results are read from the index's own array, and not copied to the stack.
    read_in_place: set[t.Source] = field(default_factory=set)
    # Loops and calls that use no randomness, and so need no RNG key.
    keyless: set[t.Source | t.Call] = field(default_factory=set)
    # The check that an entity is alive is skipped while its table has no dead rows.
    trusts_counts: bool = False

    footprints: dict[Rule, Footprint] = field(default_factory=dict)
    # For a sequential rule, the parts of `where` that can be tested before the shuffle.
    prefilters: dict[Rule, list[t.Expr]] = field(default_factory=dict)
    agendas: dict[Rule, Agenda] = field(default_factory=dict)
    # What each rule and `stop when` waits for; or None, if idle ticks cannot be skipped.
    idling: dict[t.Routine, WakeCondition] | None = None
    stencils: dict[Rule, Stencil] = field(default_factory=dict)
    # The simultaneous rules that may be split over threads.
    split: set[Rule] = field(default_factory=set)
    prefetched: dict[Rule, Prefetch] = field(default_factory=dict)
    # For a sequential rule whose every turn draws, the place of the draw that is hashed ahead.
    first_draws: dict[Rule, str] = field(default_factory=dict)
    # The rules and loops in which no list outlives its turn. A `for` or a query is named by its
    # variable.
    frees_lists: set[Rule | t.While | t.Local] = field(default_factory=set)
    # Dead rows and unused lists are removed between ticks.
    compacts: bool = False
    # The steps (rules, setups, and None for the delivery of events) that save no checkpoint unless
    # some player has playouts when they begin.
    spares_checkpoint: set[t.Routine | None] = field(default_factory=set)
    # The functions and hooks that are compiled on their own, and not into their callers.
    separate: set[t.Routine] = field(default_factory=set)

    def runs_for_all(self, rule: Rule) -> bool:
        """Return whether a rule's body runs once for each living entity of its subject."""
        is_selective = rule.where or rule.every or rule.behavior or rule in self.agendas
        return bool(rule.subject) and not is_selective

    def runs_side_by_side(self, rule: Rule) -> bool:
        """Return whether a rule's turns may run on threads or in vectors, and so touch no index."""
        return rule in self.split or rule in self.stencils

    def constant(self, expr: t.Expr | None) -> object:
        """Return the expression's value if that is known at compile time, and otherwise None."""
        folded = self.constants.get(expr, expr) if expr else None
        return folded.value if isinstance(folded, t.Constant) else None
