"""Finds what a piece of code may read, write and do, so that the passes can decide what is safe.

The effects of code include those of the functions that it calls, and of the hooks of the events
that it raises. Besides reads, writes and searches, they hold *traits*, such as "may fault".

A node that is not described here has the trait `UNKNOWN`, which no pass allows. So a new feature is
slow until it is described here, and never wrong. For the same reason, passes name the traits that
they allow.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import NamedTuple

from rulesim.compiler.shortcuts import FieldOf, Shortcuts
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import holds_lists, leaves
from rulesim.language.ir.types import (
    BOOL,
    INT,
    TIMER,
    Behavior,
    Entity,
    Event,
    ListOf,
    Record,
    records_of,
)
from rulesim.language.syntax.nodes import Node, children


class Relation(Enum):
    """What is known of how a reference relates to `self`.

    It matters in a simultaneous rule, where an entity sees its own changes at once, and other
    entities as they were when the rule began.
    """

    # It is `self`, or one of its behaviors.
    OWN = auto()
    # It is certainly another entity.
    OTHER = auto()
    # It is a row that this code is creating.
    NEWBORN = auto()
    UNKNOWN = auto()


class Trait(Flag):
    """The sorts of thing that code may do, as flags."""

    # It draws a random number.
    DRAWS = auto()
    # It may stop the run with an error.
    FAULTS = auto()
    LOOPS = auto()
    LOGS = auto()
    # It allocates on the heap.
    MAKES_LISTS = auto()
    # It searches for a path, which changes the cache of paths.
    FINDS_PATHS = auto()
    # It writes a var, or a field of an entity or a behavior.
    WRITES = auto()
    SPAWNS = auto()
    DESTROYS = auto()
    ATTACHES = auto()
    DETACHES = auto()
    RAISES = auto()
    # It may add to the queue: an event, or the grant of a unit that it has freed.
    SENDS = auto()
    # It reads a resource's usage, which processes anywhere can change.
    READS_USAGE = auto()
    # It can wait, and meanwhile anything can happen.
    WAITS = auto()
    # It has a `choose`, after which a playout continues with different random numbers.
    CHOOSES = auto()
    UNKNOWN = auto()


NO_TRAITS = Trait(0)
# A wait keeps the process's RNG key, and so counts as a draw.
_OF_A_WAIT = Trait.WAITS | Trait.SENDS | Trait.DRAWS | Trait.FAULTS | Trait.MAKES_LISTS


class Access(NamedTuple):
    """A read or a write of one field, and how its entity relates to `self`."""

    record: Record
    field: str
    relation: Relation


class SearchEffect(NamedTuple):
    """A lookup among the entities of one kind, which an index could speed up."""

    kind: Entity
    # `near`, `here`, `around`, `beside` or `vacant`; `pick`, of the whole kind; or, of a link,
    # `links` or `incoming`.
    form: str

    @property
    def is_spatial(self) -> bool:
        """Whether the search goes by position."""
        return self.form not in ("pick", "links", "incoming")


@dataclass
class Effects:
    """All that some code may do. This may overestimate, but never leaves anything out."""

    traits: Trait = NO_TRAITS
    reads: set[Access] = field(default_factory=set)
    writes: set[Access] = field(default_factory=set)
    vars_read: set[t.Global] = field(default_factory=set)
    vars_written: set[t.Global] = field(default_factory=set)
    searches: set[SearchEffect] = field(default_factory=set)
    # The variables whose lists it changes in place, as `holder_of` names them.
    lists_changed: set[object] = field(default_factory=set)
    # Whether it puts a list anywhere but in a local: in a field, a var, an event, a log or a pool.
    stores_lists: bool = False

    def has_only(self, allowed: Trait) -> bool:
        """Return whether the code has no trait but these."""
        return self.traits in allowed

    def lacks(self, traits: Trait) -> bool:
        """Return whether the code is sure to have none of these traits."""
        return not self.traits & (traits | Trait.UNKNOWN)

    def fields_written(self, *relation: Relation) -> set[FieldOf]:
        """Return the fields written on entities so related to `self`; by default, on any."""
        return {
            (each.record, each.field)
            for each in self.writes
            if each.relation in (relation or Relation)
        }

    def fields_read(self, *relation: Relation) -> set[FieldOf]:
        """Return the fields that are read from entities so related to `self`; by default, any."""
        return {
            (each.record, each.field)
            for each in self.reads
            if each.relation in (relation or Relation)
        }

    def kinds_searched(self, form: str) -> set[Entity]:
        """Return the kinds on which the code makes this form of search."""
        return {each.kind for each in self.searches if each.form == form}

    def include(self, inner: "Effects", subject: Relation) -> None:
        """Add the effects of other code, whose `self` has the relation `subject` to this code's."""

        def seen_from_here(access: Access) -> Access:
            if subject is Relation.OWN or access.relation is Relation.NEWBORN:
                return access
            return access._replace(
                relation=subject if access.relation is Relation.OWN else Relation.UNKNOWN
            )

        self.traits |= inner.traits
        self.reads.update(map(seen_from_here, inner.reads))
        self.writes.update(map(seen_from_here, inner.writes))
        self.vars_read |= inner.vars_read
        self.vars_written |= inner.vars_written
        self.searches |= inner.searches
        self.lists_changed |= inner.lists_changed
        self.stores_lists |= inner.stores_lists


def holder_of(expr: t.Expr) -> object:
    """Return the variable that an expression is a part of, or None.

    That is a local, a global, or the name of a field, which stands for that field of any entity.
    """
    match t.root_of(expr):
        case t.LocalRead(local=holder) | t.GlobalRead(variable=holder):
            return holder
        case t.FieldRead(field=field):
            return field.name
    return None


def _types_stored(node: Node) -> list[types.Type]:
    """Return the types of the values that a node puts anywhere but in a local."""
    match node:
        case t.Assign(target=target) | t.Pop(target=target) | t.Give(target=target):
            root = t.root_of(target)
            return [] if isinstance(root, t.LocalRead) else [root.type]
        case t.Creation(record=record):
            return [each.type for each in record.fields.values()]
        case t.Log() | t.Expect() | t.Contribute():
            return [each.type for each in children(node) if isinstance(each, t.Expr)]
    return []


class EffectAnalysis:
    """The analysis of one model's code, which caches the effects of each routine.

    It uses what earlier passes have found: folded constants and needless checks have no effects.
    Each private method that visits a node adds its accesses to `effects`, and returns its traits.
    """

    def __init__(self, model: CheckedModel, shortcuts: Shortcuts) -> None:
        self.model, self._shortcuts = model, shortcuts
        self._cache: dict[object, Effects] = {}
        self._local_relations: dict[t.Local, Relation] = {}
        # The traits of ending processes, or of setting a capacity: either may free a unit.
        self._frees = Trait.SENDS if model.processes and model.resources else NO_TRAITS

    def of(self, code: Iterable[Node]) -> Effects:
        """Return the effects of these nodes together."""
        effects = Effects()
        for node in code:
            self._visit(node, effects)
        return effects

    def of_node_alone(self, node: Node) -> Trait:
        """Return the traits of one node, excluding its children and any code that it calls."""
        return self._own_traits(node, Effects())

    def of_routine(self, routine: t.Routine) -> Effects:
        """Return the effects of a routine's clauses and body.

        The hooks of the events that it sends run later, and are not included.
        """
        if isinstance(routine, t.Function) and routine.cycle and routine not in self._cache:
            self._solve(routine)
        return self._cached(routine, children(routine))

    def _solve(self, entry: t.Function) -> None:
        """Cache the effects of all the functions in a cycle, as their least fixed point.

        No other cached code can see the unfinished effects, since it would be in the cycle too.
        """
        order = [entry]
        self._cache[entry] = Effects()
        for function in order:
            for callee, _ in function.calls:
                is_member = isinstance(callee, t.Function) and callee.cycle is entry.cycle
                if is_member and callee not in self._cache:
                    assert isinstance(callee, t.Function)
                    self._cache[callee] = Effects()
                    order.append(callee)
        while True:
            # Callees come first, and then callers, so that a long cycle needs few rounds.
            order.reverse()
            before = [self._cache[function] for function in order]
            for function in order:
                self._cache[function] = self.of(children(function))
            if before == [self._cache[function] for function in order]:
                return

    def with_hooks(self, effects: Effects) -> Effects:
        """Return these effects, with those of every hook and process if the code may send."""
        combined = Effects()
        combined.include(effects, Relation.OWN)
        if Trait.SENDS in effects.traits:
            hooks = dict.fromkeys([*self.model.hooks_and_listeners, *self.model.processes])
            combined.include(self._of_hooks(None, hooks), Relation.UNKNOWN)
        return combined

    def of_step(self, routine: t.Routine | None) -> Effects:
        """Return the effects of a rule or a setup with all its events; for None, of any event."""
        return self.with_hooks(self.of_routine(routine) if routine else Effects(Trait.SENDS))

    def may_choose(self, routine: t.Routine | None) -> bool:
        """Return whether a `choose` may be reached in the step that `of_step` describes."""
        return bool(self.model.players) and Trait.CHOOSES in self.of_step(routine).traits

    def _of_hooks(self, key: object, hooks: Iterable[t.Routine]) -> Effects:
        """Return the effects of these hooks together, cached under `key`."""
        return self._cached(("hooks", key), (part for hook in hooks for part in children(hook)))

    def _cached(self, key: object, code: Iterable[Node]) -> Effects:
        if key not in self._cache:
            self._cache[key] = self.of(code)
        return self._cache[key]

    def _relation_of(self, expr: t.Expr | None) -> Relation:
        if isinstance(expr, t.LocalRead):
            return self._local_relations.get(expr.local, Relation.UNKNOWN)
        return Relation.OWN if isinstance(expr, t.Self) else Relation.UNKNOWN

    def _accesses(self, read: t.FieldRead) -> list[Access]:
        relation = self._relation_of(read.owner)
        return [Access(each, read.field.name, relation) for each in records_of(read.owner.type)]

    def _visit(self, node: Node, effects: Effects) -> None:
        if node in self._shortcuts.constants:
            return
        traits = self._own_traits(node, effects)
        if traits & (Trait.DESTROYS | Trait.DETACHES | Trait.ATTACHES):
            traits |= self._frees
        effects.traits |= traits
        effects.stores_lists |= Trait.WAITS in traits
        effects.stores_lists |= any(holds_lists(type) for type in _types_stored(node))
        for child in children(node):
            self._visit(child, effects)

    def _own_traits(self, node: Node, effects: Effects) -> Trait:
        if isinstance(node, t.Statement):
            return self._statement(node, effects)
        if isinstance(node, t.Expr):
            return self._expression(node, effects)
        return self._clause(node, effects)

    def _unless_finite(self, *values: t.Expr | None) -> Trait:
        """Return `FAULTS`, unless all these values are known to be finite."""
        are_finite = all(value in self._shortcuts.finite for value in values if value)
        return NO_TRAITS if are_finite else Trait.FAULTS

    def _expression(self, expr: t.Expr, effects: Effects) -> Trait:
        match expr:
            case t.Convert() | t.Compose() | t.Index() if types.is_packed(expr.type):
                return Trait.MAKES_LISTS | Trait.FAULTS
            case t.Constant() | t.LocalRead() | t.Self() | t.Clock() | t.Part() | t.Never():
                return NO_TRAITS
            case t.Conditional() | t.Unwrap() | t.Narrow() | t.Exists() | t.Keyed() | t.FarEnd():
                return NO_TRAITS
            case t.Usage():
                return Trait.READS_USAGE
            case t.WaitFor():
                return _OF_A_WAIT
            case t.Lookup():
                return self._unless_finite(*expr.keys)
            case t.GlobalRead(variable=variable):
                if variable.word == "const" and variable.value:
                    effects.include(self._cached(variable, [variable.value]), Relation.UNKNOWN)
                else:
                    effects.vars_read.add(variable)
                return NO_TRAITS
            case t.FieldRead():
                effects.reads.update(self._accesses(expr))
                return NO_TRAITS
            case t.Pop():
                return self._change(expr.target, effects, in_place=True)
            case t.Index():
                return Trait.FAULTS if isinstance(expr.owner.type, ListOf) else NO_TRAITS
            case t.Slice():
                return Trait.FAULTS | Trait.MAKES_LISTS
            case t.Convert() if types.makes_dice(expr.value.type, expr.type):
                return Trait.FAULTS
            case t.Convert():
                return self._unless_finite(expr.value) if TIMER in leaves(expr.type) else NO_TRAITS
            case t.Unary():
                return Trait.FAULTS if expr.type is INT else NO_TRAITS
            case t.Binary():
                return self._operation(expr)
            case t.Compose(type=ListOf(), items=[_, *_]):
                allocates = NO_TRAITS if expr in self._shortcuts.unallocated else Trait.MAKES_LISTS
                return allocates | self._unless_finite(*expr.items)
            case t.Compose():
                return NO_TRAITS
            case t.BuiltinCall(builtin=builtin):
                traits = Trait.DRAWS if builtin.draws else NO_TRAITS
                if builtin.needs or builtin.partial:
                    return traits | Trait.FAULTS
                checked = [] if builtin.takes_any_float else expr.arguments
                return traits | self._unless_finite(*checked)
            case t.Call():
                effects.include(self.of_routine(expr.function), self._relation_of(expr.receiver))
                # A recursive call counts against the limits on depth and on loop turns.
                return Trait.LOOPS | Trait.FAULTS if expr.is_recursive else NO_TRAITS
            case t.Query():
                return self._query(expr, effects)
            case t.Choose():
                for function in (f for each in self.model.players for f in each.at_decisions):
                    effects.include(self.of_routine(function), Relation.UNKNOWN)
                return Trait.CHOOSES | Trait.DRAWS | Trait.FAULTS
            case t.CellAt():
                is_open = self.model.space and self.model.space.edges == "open"
                if is_open and not isinstance(expr.type, types.Optional):
                    return Trait.FAULTS
                return self._unless_finite(expr.position)
            case t.Vacant():
                effects.searches.update(SearchEffect(kind, "vacant") for kind in expr.kind.kinds)
                return Trait.DRAWS
            case t.Route(terrain=t.Terrain(cost=types.Field())):
                return Trait.FINDS_PATHS | Trait.FAULTS
            case t.Route():
                return Trait.FINDS_PATHS | self._unless_finite(expr.start, expr.goal)
            case t.LinkRoute(cost=cost):
                effects.reads.update([Access(expr.link, cost.name, Relation.OTHER)] if cost else [])
                return Trait.FINDS_PATHS | Trait.FAULTS if cost else Trait.FINDS_PATHS
            case t.Spawn():
                return self._spawn(expr, effects)
            case t.Raise():
                kinds = records_of(expr.target.type) if expr.target else [None]
                hooks = (
                    hook
                    for hook in self.model.hooks_and_listeners
                    if hook.event is expr.type and any(map(hook.serves, kinds))  # type: ignore[arg-type]
                )
                heard = self._of_hooks((expr.type, *kinds), hooks)
                effects.include(heard, self._relation_of(expr.target))
                if isinstance(expr.type, Event) and expr.type.awaited:
                    effects.stores_lists |= any(
                        holds_lists(f.type) for f in expr.type.fields.values()
                    )
                    return Trait.RAISES | Trait.DRAWS | Trait.SENDS | Trait.FAULTS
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
        return Trait.FAULTS if expr.type in (INT, types.DICE) else NO_TRAITS

    def _query(self, query: t.Query, effects: Effects) -> Trait:
        source, is_pick = query.loop.source, query.op == "pick" or query.size
        if is_pick and type(source) is t.Source and isinstance(source.item, Entity):
            effects.searches.update(SearchEffect(kind, "pick") for kind in source.item.kinds)
        if query in self._shortcuts.live_counts or query in self._shortcuts.ranked:
            return NO_TRAITS
        # Any loop counts against the limit on loop turns.
        traits = Trait.LOOPS | Trait.FAULTS
        traits |= Trait.DRAWS if query.draws else NO_TRAITS
        return traits | Trait.MAKES_LISTS if isinstance(query.type, ListOf) else traits

    def _spawn(self, expr: t.Spawn, effects: Effects) -> Trait:
        kind = expr.type
        assert isinstance(kind, Entity)
        effects.include(self._cached(kind, kind.behaviors), Relation.NEWBORN)
        # A new link is destroyed at once if one of its ends has been destroyed.
        traits = Trait.SPAWNS | Trait.DESTROYS if kind.is_link else Trait.SPAWNS
        return traits | Trait.ATTACHES if expr.inherit else traits

    def _clause(self, node: Node, effects: Effects) -> Trait:
        """Visit a node that is neither a statement nor an expression, such as a loop's source."""
        match node:
            case t.Loop(source=t.Nearby()):
                self._local_relations[node.variable] = Relation.OTHER
            case t.Loop(source=t.Attached(owner=t.Self())):
                self._local_relations[node.variable] = Relation.OWN
            case t.Nearby(item=Entity(kinds=kinds)):
                effects.searches.update(SearchEffect(kind, node.form) for kind in kinds)
            case t.Linked():
                effects.searches.add(
                    SearchEffect(node.link, "incoming" if node.incoming else "links")
                )
            case t.Creation(record=record):
                defaults = (each.default for each in record.fields.values() if each.default)
                # A behavior's defaults may read its owner, who can be anyone.
                subject = Relation.NEWBORN if isinstance(record, Entity) else Relation.UNKNOWN
                effects.include(self._cached((record, "defaults"), defaults), subject)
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
            case t.Wait() | t.Using():
                return _OF_A_WAIT
            case t.Destroy():
                return Trait.DESTROYS
            case t.Attach():
                return Trait.ATTACHES
            case t.Detach():
                return Trait.DETACHES
            case t.Send() | t.Cancel():
                return Trait.SENDS
            case t.Give(target=t.FieldRead(field=types.Field(fold=t.Fold() as fold))):
                effects.include(self._cached(fold, [fold.value]), Relation.UNKNOWN)
                is_packed = types.is_packed(statement.target.type)
                return Trait.FAULTS | Trait.MAKES_LISTS if is_packed else Trait.FAULTS
            case t.Contribute():
                # Nothing in the run can read what it adds to. In a simultaneous rule, that is a
                # command.
                return Trait.LOOPS | Trait.FAULTS if statement.indexes else Trait.FAULTS
            case t.Log() | t.Expect():
                return Trait.LOGS | Trait.FAULTS
        return Trait.UNKNOWN

    def _change(self, target: t.Expr, effects: Effects, in_place: bool) -> Trait:
        """Visit a write to `target`. With `in_place`, the value is modified, not replaced."""
        root, traits = t.root_of(target), Trait.FAULTS
        if types.holds_resources(root.type):
            traits |= Trait.SENDS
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
