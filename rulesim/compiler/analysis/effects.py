"""What a piece of code may read, write and do, with all that it calls and all that hears it.

A node that is not known here has the trait `UNKNOWN`, which no pass allows. So a new feature is
slow until it is described here, and never wrong. Passes name the traits that they allow, for the
same reason.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import NamedTuple

from rulesim.compiler.shortcuts import FieldOf, Shortcuts
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel, Hook
from rulesim.language.ir.parts import holds_lists, leaves
from rulesim.language.ir.types import BOOL, INT, TIMER, Behavior, Entity, Event, ListOf, Record
from rulesim.language.syntax.nodes import Node, children


class Whose(Enum):
    """How a reference stands to `self`. In a plain rule, one's own fields and others' differ."""

    OWN = auto()
    OTHER = auto()
    NEWBORN = auto()
    UNKNOWN = auto()


class Trait(Flag):
    DRAWS = auto()
    FAULTS = auto()
    LOOPS = auto()
    LOGS = auto()
    # It takes room on the heap.
    MAKES_LISTS = auto()
    # Asking for a path changes what is remembered of paths.
    FINDS_PATHS = auto()
    WRITES = auto()
    SPAWNS = auto()
    DESTROYS = auto()
    ATTACHES = auto()
    DETACHES = auto()
    RAISES = auto()
    SENDS = auto()
    UNKNOWN = auto()


NO_TRAITS = Trait(0)


class Access(NamedTuple):
    record: Record
    field: str
    whose: Whose


class Search(NamedTuple):
    kind: Entity
    # `near`, `here`, `around`, `beside` or `vacant`; `pick`, of the whole kind; `rank`, which
    # counts or indexes a list of them; or, of a link, `links` or `incoming`.
    form: str

    @property
    def is_spatial(self) -> bool:
        return self.form not in ("pick", "rank", "links", "incoming")


@dataclass
class Effects:
    traits: Trait = NO_TRAITS
    reads: set[Access] = field(default_factory=set)
    writes: set[Access] = field(default_factory=set)
    vars_read: set[t.Global] = field(default_factory=set)
    vars_written: set[t.Global] = field(default_factory=set)
    searches: set[Search] = field(default_factory=set)
    # The holders of lists whose items it changes, as `holder_of` names them.
    lists_changed: set[object] = field(default_factory=set)

    def has_only(self, allowed: Trait) -> bool:
        return self.traits in allowed

    def lacks(self, traits: Trait) -> bool:
        return not self.traits & (traits | Trait.UNKNOWN)

    def fields_written(self, *whose: Whose) -> set[FieldOf]:
        return {(each.record, each.field) for each in self.writes if each.whose in (whose or Whose)}

    def fields_read(self, *whose: Whose) -> set[FieldOf]:
        return {(each.record, each.field) for each in self.reads if each.whose in (whose or Whose)}

    def kinds_sought(self, form: str) -> set[Entity]:
        return {each.kind for each in self.searches if each.form == form}

    def include(self, inner: "Effects", subject: Whose) -> None:
        """Adds those of code whose `self` is, seen from here, `subject`."""

        def seen_from_here(access: Access) -> Access:
            if subject is Whose.OWN or access.whose is Whose.NEWBORN:
                return access
            return access._replace(whose=subject if access.whose is Whose.OWN else Whose.UNKNOWN)

        self.traits |= inner.traits
        self.reads.update(map(seen_from_here, inner.reads))
        self.writes.update(map(seen_from_here, inner.writes))
        self.vars_read |= inner.vars_read
        self.vars_written |= inner.vars_written
        self.searches |= inner.searches
        self.lists_changed |= inner.lists_changed


def records_of(type: types.Type | None) -> list[Record]:
    """The kinds or the behavior that a reference of this type can be to."""
    inner = type and types.required(type)
    if isinstance(inner, Entity):
        return list(inner.kinds)
    return [inner] if isinstance(inner, Behavior) else []


def holder_of(expr: t.Expr) -> object:
    """The local or var that this is a part of; or the field's name, whoever's it is."""
    match t.root_of(expr):
        case t.LocalRead(local=holder) | t.GlobalRead(variable=holder):
            return holder
        case t.FieldRead(field=field):
            return field.name
    return None


def _by_rank(items: types.Type) -> list[Search]:
    kinds = records_of(items.item) if isinstance(items, ListOf) else []
    return [Search(kind, "rank") for kind in kinds if isinstance(kind, Entity)]


def asks_by_rank(query: t.Query) -> bool:
    """`count(xs)`, `first(xs)` or `last(xs)`."""
    is_listed = isinstance(query.loop.source, t.Items) and not query.loop.where
    return is_listed and query.op in ("count", "first", "last")


def is_bare_count(query: t.Query) -> bool:
    """`count(Kind)`."""
    source = query.loop.source
    is_whole = type(source) is t.Source and isinstance(source.item, Entity)
    return query.op == "count" and is_whole and not query.loop.where


class EffectAnalysis:
    """It heeds what earlier passes have found of constants and of checks that are not needed."""

    def __init__(self, model: CheckedModel, shortcuts: Shortcuts) -> None:
        self.model, self._shortcuts = model, shortcuts
        self._of_whole: dict[object, Effects] = {}
        self._whose: dict[t.Local, Whose] = {}

    def of(self, code: Iterable[Node]) -> Effects:
        effects = Effects()
        for node in code:
            self._visit(node, effects)
        return effects

    def of_routine(self, routine: t.Routine) -> Effects:
        """With its clauses. The hooks of what it sends run later, and are not included."""
        return self._whole(routine, children(routine))

    def with_what_is_heard(self, effects: Effects) -> Effects:
        """Adds the hooks that may run when what it sends is delivered."""
        whole = Effects()
        whole.include(effects, Whose.OWN)
        if Trait.SENDS in effects.traits:
            whole.include(self._of_hooks(None, self.model.hooks), Whose.UNKNOWN)
        return whole

    def _of_hooks(self, key: object, hooks: Iterable[Hook]) -> Effects:
        """Those of all these hooks together. They are only gone through once for each key."""
        return self._whole(("hooks", key), (part for hook in hooks for part in children(hook)))

    def _whole(self, key: object, code: Iterable[Node]) -> Effects:
        if key not in self._of_whole:
            self._of_whole[key] = self.of(code)
        return self._of_whole[key]

    def _whose_is(self, expr: t.Expr | None) -> Whose:
        if isinstance(expr, t.LocalRead):
            return self._whose.get(expr.local, Whose.UNKNOWN)
        return Whose.OWN if isinstance(expr, t.Self) else Whose.UNKNOWN

    def _accesses(self, read: t.FieldRead) -> list[Access]:
        whose = self._whose_is(read.owner)
        return [Access(each, read.field.name, whose) for each in records_of(read.owner.type)]

    def _visit(self, node: Node, effects: Effects) -> None:
        if node in self._shortcuts.constants:
            return
        if isinstance(node, t.Statement):
            own = self._statement(node, effects)
        elif isinstance(node, t.Expr):
            own = self._expression(node, effects)
        else:
            own = self._clause(node, effects)
        effects.traits |= own
        for child in children(node):
            self._visit(child, effects)

    def _unless_finite(self, *values: t.Expr | None) -> Trait:
        are_finite = all(value in self._shortcuts.finite for value in values if value)
        return NO_TRAITS if are_finite else Trait.FAULTS

    def _expression(self, expr: t.Expr, effects: Effects) -> Trait:
        match expr:
            case t.Constant() | t.LocalRead() | t.Self() | t.Clock() | t.Part():
                return NO_TRAITS
            case t.Conditional() | t.Unwrap() | t.Narrow() | t.Exists() | t.Keyed() | t.FarEnd():
                return NO_TRAITS
            case t.GlobalRead(variable=variable):
                if variable.word == "const" and variable.value:
                    effects.include(self._whole(variable, [variable.value]), Whose.UNKNOWN)
                else:
                    effects.vars_read.add(variable)
                return NO_TRAITS
            case t.FieldRead():
                effects.reads.update(self._accesses(expr))
                return NO_TRAITS
            case t.Pop():
                effects.searches.update(_by_rank(expr.target.type))
                return self._change(expr.target, effects, in_place=True)
            case t.Index():
                effects.searches.update(_by_rank(expr.owner.type))
                return Trait.FAULTS if isinstance(expr.owner.type, ListOf) else NO_TRAITS
            case t.Slice():
                effects.searches.update(_by_rank(expr.owner.type))
                return Trait.FAULTS | Trait.MAKES_LISTS
            case t.Convert():
                return self._unless_finite(expr.value) if TIMER in leaves(expr.type) else NO_TRAITS
            case t.Unary():
                return Trait.FAULTS if expr.type is INT else NO_TRAITS
            case t.Binary():
                return self._operation(expr)
            case t.Compose(type=ListOf(), items=[_, *_]):
                return Trait.MAKES_LISTS | self._unless_finite(*expr.items)
            case t.Compose():
                return NO_TRAITS
            case t.BuiltinCall(builtin=builtin):
                traits = Trait.DRAWS if builtin.draws else NO_TRAITS
                if builtin.needs or builtin.partial:
                    return traits | Trait.FAULTS
                return traits | self._unless_finite(*expr.arguments * (not builtin.takes_any_float))
            case t.Call():
                effects.include(self.of_routine(expr.function), self._whose_is(expr.receiver))
                return NO_TRAITS
            case t.Query():
                return self._query(expr, effects)
            case t.CellAt():
                is_open = self.model.space and self.model.space.edges == "open"
                if is_open and not isinstance(expr.type, types.Optional):
                    return Trait.FAULTS
                return self._unless_finite(expr.position)
            case t.Vacant():
                effects.searches.update(Search(kind, "vacant") for kind in expr.kind.kinds)
                return Trait.DRAWS
            case t.Route(terrain=t.Terrain(cost=types.Field())):
                return Trait.FINDS_PATHS | Trait.FAULTS
            case t.Route():
                return Trait.FINDS_PATHS | self._unless_finite(expr.start, expr.goal)
            case t.LinkRoute(cost=cost):
                effects.reads.update([Access(expr.link, cost.name, Whose.OTHER)] if cost else [])
                return Trait.FINDS_PATHS | Trait.FAULTS if cost else Trait.FINDS_PATHS
            case t.Spawn():
                return self._spawn(expr, effects)
            case t.Raise():
                kinds = records_of(expr.target.type) if expr.target else [None]
                hooks = (
                    hook
                    for hook in self.model.hooks
                    if hook.event is expr.type and any(map(hook.serves, kinds))  # type: ignore[arg-type]
                )
                heard = self._of_hooks((expr.type, *kinds), hooks)
                effects.include(heard, self._whose_is(expr.target))
                return Trait.RAISES | Trait.DRAWS
        return Trait.UNKNOWN

    def _operation(self, expr: t.Binary) -> Trait:
        if expr.op in ("and", "or"):
            return NO_TRAITS
        if expr.type is BOOL:
            are_numbers = {expr.left, expr.right} <= self._shortcuts.never_nan
            return NO_TRAITS if are_numbers else Trait.FAULTS
        if isinstance(expr.type, ListOf):
            return Trait.MAKES_LISTS | Trait.FAULTS
        if expr.op in ("/", "div", "mod"):
            divisor = self._shortcuts.constant(expr.right)
            return NO_TRAITS if divisor and divisor != -1 else Trait.FAULTS
        return Trait.FAULTS if expr.type is INT else NO_TRAITS

    def _query(self, query: t.Query, effects: Effects) -> Trait:
        source, is_pick = query.loop.source, query.op == "pick" or query.size
        if isinstance(source, t.Items) and (is_pick or asks_by_rank(query)):
            effects.searches.update(_by_rank(source.owner.type))
        elif is_pick and type(source) is t.Source and isinstance(source.item, Entity):
            effects.searches.update(Search(kind, "pick") for kind in source.item.kinds)
        if query in self._shortcuts.counted_living or query in self._shortcuts.ranked:
            return NO_TRAITS
        # Any loop counts against the limit on loop turns.
        traits = Trait.LOOPS | Trait.FAULTS
        traits |= Trait.DRAWS if query.draws else NO_TRAITS
        return traits | Trait.MAKES_LISTS if isinstance(query.type, ListOf) else traits

    def _spawn(self, expr: t.Spawn, effects: Effects) -> Trait:
        kind = expr.type
        assert isinstance(kind, Entity)
        effects.include(self._whole(kind, kind.behaviors), Whose.NEWBORN)
        # A link to one who is gone goes at once.
        traits = Trait.SPAWNS | Trait.DESTROYS if kind.is_link else Trait.SPAWNS
        return traits | Trait.ATTACHES if expr.inherit else traits

    def _clause(self, node: Node, effects: Effects) -> Trait:
        match node:
            case t.Loop(source=t.Nearby()):
                self._whose[node.variable] = Whose.OTHER
            case t.Loop(source=t.Attached(owner=t.Self())):
                self._whose[node.variable] = Whose.OWN
            case t.Nearby(item=Entity(kinds=kinds)):
                effects.searches.update(Search(kind, node.form) for kind in kinds)
            case t.Linked():
                effects.searches.add(Search(node.link, "incoming" if node.incoming else "links"))
            case t.Creation(record=record):
                defaults = (each.default for each in record.fields.values() if each.default)
                # A behavior's defaults may read its owner, who can be anyone.
                subject = Whose.NEWBORN if isinstance(record, Entity) else Whose.UNKNOWN
                effects.include(self._whole((record, "defaults"), defaults), subject)
                traits = Trait.DRAWS | Trait.FAULTS
                return traits | Trait.ATTACHES if isinstance(record, Behavior) else traits
            case t.Loop() | t.Branch() | t.Range() | t.Items() | t.Attached():
                pass
            case _ if type(node) is not t.Source:
                return Trait.UNKNOWN
        return NO_TRAITS

    def _statement(self, statement: t.Statement, effects: Effects) -> Trait:
        match statement:
            case t.Let() | t.Evaluate() | t.If() | t.Jump() | t.Return():
                return NO_TRAITS
            case t.While() | t.For():
                return Trait.LOOPS | Trait.FAULTS
            case t.Assign():
                in_place = statement.op != "=" or statement.root is not statement.target
                return self._change(statement.target, effects, in_place)
            case t.Destroy():
                return Trait.DESTROYS
            case t.Attach():
                return Trait.ATTACHES
            case t.Detach():
                return Trait.DETACHES
            case t.Send() | t.Cancel():
                return Trait.SENDS
            case t.Give(target=t.FieldRead(field=types.Field(fold=t.Fold() as fold))):
                effects.include(self._whole(fold, [fold.value]), Whose.UNKNOWN)
                return Trait.FAULTS
            case t.Log() | t.Expect():
                return Trait.LOGS | Trait.FAULTS
        return Trait.UNKNOWN

    def _change(self, target: t.Expr, effects: Effects, in_place: bool) -> Trait:
        root, traits = t.root_of(target), Trait.FAULTS
        if in_place and holds_lists(root.type):
            traits |= Trait.MAKES_LISTS
            effects.lists_changed.add(holder_of(root))
        if isinstance(root, t.GlobalRead):
            effects.vars_written.add(root.variable)
        elif isinstance(root, t.FieldRead) and not isinstance(root.owner.type, Event):
            effects.writes.update(self._accesses(root))
        else:
            return traits
        return traits | Trait.WRITES
