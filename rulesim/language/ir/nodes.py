"""The typed tree: expressions and statements with every name resolved and every type known.

The checker builds it from the syntax tree, and the compiler lowers it to kernels. Conversions are
explicit, and some syntax is rewritten into simpler nodes: `match` becomes `If`, and `x in xs` a
`Query`. Each class's docstring shows the source text that it stands for.

A *draw* is anything that uses a random number. A node's `place` is a name for its position in the
rules, such as `rule walk/chance/2`: the declaration, the call, and its position among the same
calls there. The place is hashed into each draw, so editing other code leaves that draw unchanged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Any, NamedTuple

from rulesim.diagnostics import Span
from rulesim.language.ir.types import POSITION, Behavior, Entity, Event, Field, Record, Type
from rulesim.language.syntax.nodes import Node, node


@node
class Local:
    """A local variable: from `let`, `if let` or `as`, a loop's item, or a function's parameter."""

    name: str
    type: Type
    span: Span
    # Whether it may be assigned to, as most `let` variables and parameters may.
    mutable: bool = False
    # Whether it was declared as `let x = spawn …`.
    newborn: bool = False


@node
class Global:
    """A `param`, `const` or `var`, as `word` says.

    `value` is the expression after `=`. A param's `default`, and the `low` and `high` ends of its
    range, are Python values.
    """

    word: str
    name: str
    type: Type
    span: Span
    doc: str
    # Stands for `value` in the call graph.
    routine: Routine
    value: Expr | None = None
    default: Any = None
    low: float | None = None
    high: float | None = None
    # For a const: how many globals it is built from, counting itself and each repeat, and how
    # deeply they nest. The checker limits both.
    parts: int = 0
    depth: int = 0


@node
class Routine:
    """Anything that holds code, such as a rule, a function or a field's default.

    It is a node of the call graph, and records what its own code calls, raises and changes.
    """

    # How messages refer to it, such as `rule walk`.
    title: str
    span: Span
    # The type of `self`, if it runs for an entity.
    subject: Entity | None = None
    # The behavior that it is a rule or hook of.
    behavior: Behavior | None = None
    body: list[Statement] = field(default_factory=list)
    calls: list[tuple[Routine, Span]] = field(default_factory=list)
    # The calls made where no side effect is allowed, each with words for that context: "a query".
    pure_calls: list[tuple[Routine, Span, str]] = field(default_factory=list)
    # Each event that it raises, with the type that it is raised on (None for the world).
    raises: list[tuple[Event, Entity | None, Span]] = field(default_factory=list)
    # The first place where it changes the world, if it does.
    effect: Span | None = None
    # The first place where it raises an event on anything but `self`, if it does.
    raises_on_another: Span | None = None
    # The place of each `choose` in its own code.
    choices: list[Span] = field(default_factory=list)
    # The first `wait` or `using` in its own code, and the first that it reaches through its calls.
    wait: Span | None = None
    reached_wait: Span | None = None
    # Whether it is a metric whose value may be `never`.
    may_be_never: bool = False

    @property
    def label(self) -> str:
        """Its name in JSON reports: the title, but a rule goes by its bare name."""
        return self.title.removeprefix("rule ")


# Expressions


@node
class Expr(Node):
    """An expression, with the type of its value."""

    type: Type


@node
class Constant(Expr):
    """A value known when checking: a number, a bool, dice, text, an enum's index or None."""

    value: Any


@node
class LocalRead(Expr):
    """The name of a local variable."""

    local: Local


@node
class GlobalRead(Expr):
    """The name of a param, const or var, or a whole column of a table."""

    variable: Global


class Self(Expr):
    """`self`, the entity that the code runs for.

    It is also the owner of a field that is written as a bare name. Its type may then be a behavior
    or an event, and it stands for that record.
    """


@node
class Clock(Expr):
    """`tick`, `dt`, `now` or `elapsed`."""

    name: str


@node
class Never(Expr):
    """`never`, a time later than any other. Its value is the float infinity."""


@node
class FieldRead(Expr):
    """`owner.field`, or a bare field name, whose owner is `Self`."""

    owner: Expr
    field: Field


@node
class Part(Expr):
    """`owner.name`, for the `x` or `y` of a vec, or the `done` or `left` of a timer."""

    owner: Expr
    name: str


@node
class Usage(Expr):
    """`resource.name`, for the `capacity`, `busy`, `waiting` or `utilisation` of a resource."""

    resource: Expr
    name: str


@node
class Index(Expr):
    """`owner[index]`, of a list or a per-enum value. A table's `row.column` is `column[row]`."""

    owner: Expr
    index: Expr


@node
class Lookup(Expr):
    """`Table[keys]`: the row that has these keys, or `none`.

    If the last key is a number, it is the last row at or below that.
    """

    keys: list[Expr]


@node
class Slice(Expr):
    """`owner[start:stop]`, a part of a list."""

    owner: Expr
    start: Expr | None
    stop: Expr | None


def root_of(expr: Expr) -> Expr:
    """Return an expression without its trailing indexes and parts: `e.path[0].x` gives `e.path`."""
    while isinstance(expr, Index | Part):
        expr = expr.owner
    return expr


@node
class Pop(Expr):
    """`pop(target, index)`: removes an item from a list, by default the last, and returns it."""

    target: Expr
    index: Expr | None


@node
class Convert(Expr):
    """A conversion of `value` to this node's type. Most are implicit, as from int to float."""

    value: Expr


@node
class Unary(Expr):
    """`-operand` or `not operand`."""

    op: str
    operand: Expr


@node
class Binary(Expr):
    """`left op right`: arithmetic, a comparison, `and`, `or`, or `+` and `-` on a list."""

    op: str
    left: Expr
    right: Expr


@node
class Conditional(Expr):
    """`then if condition else otherwise`."""

    condition: Expr
    then: Expr
    otherwise: Expr


@node
class Unwrap(Expr):
    """Gives `then`, with `local` bound to `value`; or `otherwise` if `value` is `none`.

    `a?.b` and `a else b` become this. The checker also uses it to evaluate a value only once.
    """

    value: Expr
    local: Local
    then: Expr
    otherwise: Expr


@node
class Compose(Expr):
    """A value built from its items: the vec `(x, y)`, the list `[a, b]`, or `[fire = 1]`.

    The last has an item for every value of its enum, in order.
    """

    items: list[Expr]


@node
class Builtin:
    """One overload of a built-in function. They are all defined in `builtins/`."""

    name: str
    parameters: dict[str, Type]
    result: Type
    # A kernel expression, in which `{x}` stands for an argument, or `{v.x}` and `{v.y}` for a vec.
    # It may call the kernels of `kernel/lib/`. Code that mentions `{rng_key}` is a draw.
    code: str
    doc: str = ""
    # A kernel condition that the arguments must meet, and the same in words for the error message.
    needs: tuple[str, str] | None = None
    # Whether the result may fail to be a finite number, and so must be checked.
    partial: bool = False
    # Whether an infinite or NaN argument needs no check, because it shows in the result or fails
    # `needs`.
    takes_any_float: bool = False
    # Whether the result is known to be finite without a check.
    always_finite: bool = False
    # Whether it reads the size or shape of the space, though it is given no position.
    reads_space: bool = False
    # Stands in for `code` where an argument may have been stored in a field, and so may have
    # only single precision. Such a call is never a constant.
    code_for_stored: str = ""
    # The values of the parameters that a call may leave out.
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def draws(self) -> bool:
        return "{rng_key}" in self.code

    @property
    def uses_space(self) -> bool:
        return POSITION in self.parameters.values() or self.reads_space

    def unmet(self, given: Sequence[str], wanted: str) -> str:
        """Return the error message for a call whose arguments are not as `wanted` describes."""
        return f"`{self.name}({', '.join(given)})` needs {wanted}"

    def unanswered(self, given: Sequence[str]) -> str:
        """Return the error message for a call whose result is not a finite number."""
        return f"`{self.name}({', '.join(given)})` has no answer that a float can hold"

    @property
    def signature(self) -> str:
        listed = ", ".join(
            f"{name}: {type}" + (f" = {self.defaults[name]}" if name in self.defaults else "")
            for name, type in self.parameters.items()
        )
        return f"{self.name}({listed}) -> {self.result}"


@node
class BuiltinCall(Expr):
    """A call of a built-in function, such as `sqrt(x)`. `place` is "" unless it draws."""

    builtin: Builtin
    arguments: list[Expr]
    place: str


@node
class Keyed(Expr):
    """A draw with `key = …`, such as `chance(p, key = swings)`.

    Its outcome depends only on the seed, its place, the entity and the key, and not on the tick.
    """

    key: Expr
    draw: Expr


@node
class Function(Routine):
    """`fn name(parameters) -> result for subject:`, or a metric that other code reads by name."""

    parameters: list[Local] = field(default_factory=list)
    result: Type = field(kw_only=True)
    # If it is recursive: the functions that it reaches and that reach it, itself included. They
    # all share this tuple.
    cycle: tuple[Function, ...] = ()


@node
class Call(Expr):
    """`receiver.function(arguments)`, with every default filled in.

    `receiver` is None unless the function is declared `for` a kind.
    """

    function: Function
    receiver: Expr | None
    arguments: list[Expr]
    place: str
    # Whether it stands in a function of `function.cycle`, and so may lead back to itself.
    is_recursive: bool = False


@node
class Source(Node):
    """What a loop or query runs over. `item` is the type of each item.

    This base class stands for the name of a type: every entity of it, or every value of an enum.
    """

    item: Type


@node
class Nearby(Source):
    """`near(Kind, reach, at = centre)`, or `around`, `here` or `beside`, as `form` says."""

    form: str
    centre: Expr
    reach: Expr | None


@node
class Range(Source):
    """`range(start, stop)`."""

    start: Expr
    stop: Expr


@node
class Items(Source):
    """The items of the list `owner`."""

    owner: Expr


@node
class Attached(Source):
    """`attached(owner, Behavior)`: the behaviors of one type that an entity carries."""

    owner: Expr


@node
class Linked(Source):
    """`links(Link, at = …)`, which gives links, or `linked(…)`, which gives their far ends.

    `origin` holds the value of `at` while the loop runs.
    """

    link: Entity
    at: Expr
    origin: Local
    incoming: bool


@node
class FarEnd(Expr):
    """`other_end(link)`, where the link is known to have been followed from `origin`."""

    link: Expr
    origin: Expr
    incoming: bool


@node
class LinkRoute(Expr):
    """`next_step(goal, over = Link, cost = …, at = start)`, or `path_length(…)`.

    Its type tells which: an optional entity for `next_step`, and an optional number for the other.
    """

    start: Expr
    goal: Expr
    link: Entity
    cost: Field | None


@node
class Loop(Node):
    """`variable in source where …`, the head of a `for` statement or of a query."""

    variable: Local
    source: Source
    where: Expr | None


# The queries that ask for the least or greatest of their values, or for the item that has it.
BY_VALUE = ("min", "max", "lowest", "highest", "heaviest")


@node
class Query(Expr):
    """`op(value for variable in source where …)`, which reduces a loop to one value.

    `op` is the query's name, such as "count" or "sum", except that `median` becomes "quantile",
    `shuffled` becomes "sample", and `[value for …]` is "list". `value` is None for a query that is
    about the items themselves.
    """

    op: str
    loop: Loop
    value: Expr | None
    # The weight of a `pick` or a `sample`, or the share of a `quantile`.
    extra: Expr | None
    place: str
    # For a weighted `pick` that may use rejection sampling: the query for the greatest weight.
    heaviest: Query | None = None
    # How many items a `sample` takes. With None, it shuffles them all.
    size: Expr | None = None
    # The keys after `by`, of a "list", a `first` or a `last`.
    order: list[Expr] = field(default_factory=list)

    @property
    def draws(self) -> bool:
        """Whether it uses random numbers. `lowest` and `highest` do so to break ties."""
        return self.op in ("pick", "sample", "lowest", "highest")


@node
class Choose(Expr):
    """`choose(…, optional = may_decline)`: a decision, which a player may make by looking ahead.

    `habit` is the `pick` or `highest` that decides when there are no playouts, perhaps `Keyed`.
    """

    habit: Expr
    may_decline: Expr | None

    @property
    def query(self) -> Query:
        """The habit's query, whose items are the options."""
        query = self.habit.draw if isinstance(self.habit, Keyed) else self.habit
        assert isinstance(query, Query)
        return query


@node
class Narrow(Expr):
    """`Wolf(value)`: the entity if it is of that type, and otherwise `none`."""

    value: Expr


@node
class Exists(Expr):
    """`exists(value)`: whether it is neither `none` nor destroyed."""

    value: Expr


@node
class CellAt(Expr):
    """`cell_at(position)`, or `cell`, the one that the entity is in.

    The type of `cell` is not optional, so for it a position outside the space is a run-time error.
    """

    position: Expr


@node
class Vacant(Expr):
    """`vacant(Kind)`: a random cell that holds no entity of that kind."""

    kind: Entity
    place: str


class Terrain(NamedTuple):
    """The options of a path over cells."""

    # The cells' bool field that says which are open. With None, all are.
    through: Field | None
    # The cells' number field that is the cost of entering each. With None, a step costs 1.
    cost: Field | None
    # Whether a step may be diagonal, and whether such a step may cut a closed corner.
    diagonal: bool
    corners: bool


@node
class Route(Expr):
    """`next_step(goal, …, at = start)` or `path_length(…)`, over cells.

    Its type tells which: an optional cell for `next_step`, and an optional number for the other.
    """

    start: Expr
    goal: Expr
    terrain: Terrain


@node
class Creation(Node):
    """`Name(field = value, …)`: a new entity, behavior or event.

    `names` and `values` hold only the fields that are given, in the order written.
    """

    record: Record
    names: list[str]
    values: list[Expr]
    place: str


@node
class Spawn(Expr):
    """`spawn creation inherit … except excepted with behaviors`, which returns the new entity."""

    creation: Creation
    inherit: Expr | None
    excepted: list[Behavior]
    behaviors: list[Creation]


@node
class Raise(Expr):
    """`raise event on target`, which runs the event's hooks at once and gives the event back.

    `event` is a new one, or an expression for one that is passed on. With no target, it goes to the
    world.
    """

    event: Creation | Expr
    target: Expr | None
    place: str


@node
class WaitFor(Expr):
    """`wait for event as variable where … within …`, which returns the next such event.

    `target` is the entity that must receive it, or None for the world.
    """

    event: Event
    target: Expr | None
    variable: Local | None
    where: Expr | None
    within: Expr | None


@node
class Fold:
    """`fold value` on an event's field: how `give` combines the `old` value with the `new` one."""

    old: Local
    new: Local
    value: Expr


# Statements


class Statement(Node):
    """A statement in a block."""


@node
class Let(Statement):
    """`let local = value`."""

    local: Local
    value: Expr


@node
class Assign(Statement):
    """`target = value`, `target += value` and the like, or `again(target, value)`.

    `op` is "=", "again", or the operator that combines the old value with this one, such as "+".
    """

    target: Expr
    op: str
    value: Expr

    @property
    def root(self) -> Expr:
        """The local, var or field that it changes, in whole or in part."""
        return root_of(self.target)


@node
class Evaluate(Statement):
    """A call, `spawn`, `raise` or `wait for` that stands alone as a statement."""

    value: Expr


@node
class Branch(Node):
    """The head and block of an `if`, `elif` or `while`.

    Without a `variable`, the head is `condition:`. With one, it is
    `let variable = condition where …:`, and `condition` is the optional value to unwrap. In
    `let a = …, b = …`, the bindings before the last are in `earlier`, as branches with no body.
    Each of them must have a value too.
    """

    earlier: list[Branch] = field(default_factory=list, kw_only=True)
    variable: Local | None
    condition: Expr
    where: Expr | None
    body: list[Statement]


@node
class If(Statement):
    """An `if` and its `elif`s, each a branch. `otherwise` is the block of its `else`."""

    branches: list[Branch]
    otherwise: list[Statement]


@node
class While(Statement):
    """`while …:` with its block. A test's `run until` also becomes this."""

    branch: Branch


@node
class For(Statement):
    """`for variable in source where … by order:`, with its block."""

    loop: Loop
    order: list[Expr]
    body: list[Statement]


@node
class Jump(Statement):
    """`break`, `continue` or `pass`."""

    word: str


@node
class Return(Statement):
    """`return value`, or a bare `return`."""

    value: Expr | None


@node
class Destroy(Statement):
    """`destroy target`."""

    target: Expr


@node
class Attach(Statement):
    """`attach creation to target`, which gives an entity a new behavior."""

    creation: Creation
    target: Expr


@node
class Detach(Statement):
    """`detach target`, which removes one attached behavior; or `detach every from target`.

    In the second form, `target` is an entity, which loses all its behaviors of the type `every`.
    """

    target: Expr
    every: Behavior | None


@node
class Send(Statement):
    """`send creation to target after delay`, which queues an event. No target means the world."""

    creation: Creation
    target: Expr | None
    delay: Expr | None = None


@node
class Cancel(Statement):
    """`cancel event from target`, which drops its delayed events, and the processes they began."""

    event: Event
    target: Expr | None


@node
class Wait(Statement):
    """`wait duration`."""

    duration: Expr


@node
class Using(Statement):
    """`using resource by order within …:`, with its block. `otherwise` is that of its `else`."""

    # Where it is written, without its blocks.
    heading: Span
    resource: Expr
    order: list[Expr]
    within: Expr | None
    body: list[Statement]
    otherwise: list[Statement]


@node
class Give(Statement):
    """`give value to target[index]`, which combines a value into an event's field by its `fold`."""

    target: FieldRead
    index: Expr | None
    value: Expr
    place: str


@node
class Contribute(Statement):
    """The whole of a pooled metric: `metric pool[indexes] = value for … where … by keys`.

    For each combination of the indexes, and each item of the `loop`, it adds the value to the
    groups that the keys name. With an event as its source there is no loop, and `where` stands
    alone. A key that is the same list as an earlier one is that same node.
    """

    pool: str
    indexes: list[Local]
    loop: Loop | None
    where: Expr | None
    value: Expr
    keys: list[Expr]


@node
class Log(Statement):
    """`log value, value`."""

    values: list[Expr]


@node
class Run(Statement):
    """`run 6s` in a test, or `run 3 ticks` if `in_ticks`."""

    amount: Expr
    in_ticks: bool


@node
class RunRule(Statement):
    """`run rule name`, in a test."""

    name: str


class RunSetup(Statement):
    """`run setup`, in a test."""


@node
class Expect(Statement):
    """`expect average value ~ wanted within …`, in a test.

    Without `wanted`, `value` is a condition that must hold. With it, the two must be close. With
    `average`, what is compared is the mean of `value` over the test's seeds.
    """

    average: bool
    value: Expr
    wanted: Expr | None
    within: Expr | None
    # In `expect average value > wanted`, the operator: `<`, `<=`, `>` or `>=`.
    relation: str = ""
