"""The syntax tree: what a rules file says, before any name or type is resolved.

`tree_builder.py` makes these nodes, and the checker turns them into the typed nodes of
`ir/nodes.py`. Each class's docstring shows the source text that it stands for, in which the words
are the names of its attributes. An attribute is None where its part of the text is left out. The
helpers at the top serve both trees.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, dataclass_transform

from rulesim.diagnostics import Diagnostic, Span

T = TypeVar("T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    """Make a class a dataclass whose instances are compared and hashed by identity.

    Leaving out `==` and `repr` also shortens start-up.
    """
    # Without a docstring, `dataclass` would spend longer making one than on all the rest.
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(eq=False, repr=False)(cls)


@node
class Node:
    """A node of the syntax tree or of the typed tree. `span` is its place in the source text."""

    span: Span


def children(parent: object) -> list[Node]:
    """Return the nodes that an object holds in its attributes, directly or in lists."""
    found = []
    for value in vars(parent).values():
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, list):
            found += [item for item in value if isinstance(item, Node)]
    return found


def walk(root: Node) -> Iterator[Node]:
    """Yield a node and all the nodes below it, each parent before its children."""
    waiting = [root]
    while waiting:
        current = waiting.pop()
        yield current
        waiting += children(current)[::-1]


def shape(value: Any) -> Any:
    """Return a tree as nested tuples, without its spans, docs or `override` marks.

    Two trees with equal shapes mean the same, however they are laid out or commented.
    """
    if isinstance(value, Node):
        parts = (v for k, v in vars(value).items() if k not in ("span", "doc", "override"))
        return (type(value).__name__, *map(shape, parts))
    if isinstance(value, list):
        return tuple(map(shape, value))
    return type(value).__name__, value


# Expressions


class Expr(Node):
    """An expression."""


@node
class Name(Expr):
    """A name, such as `hp`, with its place. It also holds quoted names, such as a test's title."""

    text: str


@node
class Literal(Expr):
    """A number, text in quotes, `true`, `false` or `none`. A unit is applied: `2min` is 120.0."""

    value: bool | int | float | str | None


@node
class Dice(Expr):
    """Dice of one size, such as `2d6`. A constant or other dice are added with `+`."""

    text: str


@node
class Unary(Expr):
    """`-operand`, `+operand` or `not operand`."""

    op: str
    operand: Expr


@node
class Binary(Expr):
    """`left op right`: arithmetic, a comparison, `and`, `or`, `in`, or the default `a else b`."""

    left: Expr
    op: str
    right: Expr


@node
class Conditional(Expr):
    """`then if condition else otherwise`."""

    then: Expr
    condition: Expr
    otherwise: Expr


@node
class Attribute(Expr):
    """`owner.name`, or `owner?.name` if `optional`."""

    owner: Expr
    name: Name
    optional: bool = False


@node
class Index(Expr):
    """`owner[index]`. Only a metric takes several indexes, as in `beats[a, b]`."""

    owner: Expr
    indexes: list[Expr]


@node
class Slice(Expr):
    """`owner[start:stop]`."""

    owner: Expr
    start: Expr | None
    stop: Expr | None


@node
class Tuple(Expr):
    """`(x, y)`: two or more expressions in round brackets. The checker allows only a vec."""

    items: list[Expr]


@node
class Comprehension(Expr):
    """`value for variable in source where … weight … by order`, as an argument or a list's item.

    Every part but `value` may be absent. In `count(x in Wolf where …)` there is no `for`, so
    `value` is the `Binary` node `x in Wolf`.
    """

    value: Expr
    variable: Name | None
    source: Expr | None
    where: Expr | None
    weight: Expr | None
    order: list[Expr] = field(default_factory=list)


@node
class Argument(Node):
    """`value` or `name = value`, in the brackets of a call, a creation or a collection."""

    name: Name | None
    value: Expr


@node
class Collection(Expr):
    """Items in square brackets: `[1, 2]`, `[fire = 0.5, ice = 1]` or `[x for x in source]`."""

    items: list[Argument]


@node
class Call(Expr):
    """`name(arguments)`, or `receiver.name(arguments)`."""

    name: Name
    arguments: list[Argument]
    receiver: Expr | None = None


@node
class Creation(Node):
    """`Name(field = value, …)`, after `spawn`, `attach`, `send`, `raise` or `with`.

    `arguments` is None if there are no brackets.
    """

    name: Name
    arguments: list[Argument] | None


@node
class Spawn(Expr):
    """`spawn creation inherit … except excepted with behaviors`."""

    creation: Creation
    inherit: Expr | None
    excepted: list[Name] | None
    behaviors: list[Creation] | None


@node
class WaitFor(Expr):
    """`wait for event as variable where … within …`."""

    event: Name
    variable: Name | None
    where: Expr | None
    within: Expr | None


@node
class Raise(Expr):
    """`raise creation on target`."""

    creation: Creation
    target: Expr | None


@node
class OptionalType(Node):
    """The type `inner?`. A plain type, such as `float`, is a `Name`."""

    inner: Node


@node
class IndexedType(Node):
    """The type `base[index]`, such as `list[Wolf]` or `float[Element]`."""

    base: Node
    index: Node


# Statements


class Statement(Node):
    """A statement in a block."""


@node
class Let(Statement):
    """`let name: type = value`."""

    name: Name
    type: Node | None
    value: Expr


@node
class Assign(Statement):
    """`target = value`. `op` is `=`, `+=`, `-=`, `*=` or `/=`."""

    target: Expr
    op: str
    value: Expr


@node
class Evaluate(Statement):
    """An expression that stands alone as a statement, such as a call or a `spawn`."""

    value: Expr


@node
class Binding(Node):
    """`name = value` after `if let`, or `name in Type` in a metric's brackets."""

    name: Name
    value: Expr


@node
class Branch(Node):
    """The head and block of an `if`, `elif` or `while`.

    The head is `condition:`, or `let bindings where condition:`.
    """

    bindings: list[Binding]
    condition: Expr | None
    body: list[Statement]


@node
class Arm(Node):
    """`value, value: body`, one case of a `match`."""

    values: list[Expr]
    body: list[Statement]


@node
class Match(Statement):
    """`match subject:` with its arms. `otherwise` is the block of its `else`."""

    subject: Expr
    arms: list[Arm]
    otherwise: list[Statement] | None


@node
class If(Statement):
    """An `if` and its `elif`s, each a branch. `otherwise` is the block of its `else`."""

    branches: list[Branch]
    otherwise: list[Statement] | None


@node
class While(Statement):
    """`while condition:` or `while let …:`, with its block."""

    branch: Branch


@node
class For(Statement):
    """`for variable in source where … by order:`, with its block."""

    variable: Name
    source: Expr
    where: Expr | None
    order: list[Expr] | None
    body: list[Statement]


@node
class Jump(Statement):
    """`break`, `continue` or `pass`."""

    word: str


@node
class Return(Statement):
    """`return value`, or a bare `return`."""

    value: Expr | None = None


@node
class Destroy(Statement):
    """`destroy target`."""

    target: Expr


@node
class Attach(Statement):
    """`attach creation to target`."""

    creation: Creation
    target: Expr | None


@node
class Detach(Statement):
    """`detach behavior from target`. Both parts may be left out."""

    behavior: Expr | None
    target: Expr | None


@node
class Send(Statement):
    """`send creation to target after delay`."""

    creation: Creation
    target: Expr | None
    delay: Expr | None


@node
class Cancel(Statement):
    """`cancel event from target`."""

    event: Name
    target: Expr | None


@node
class Wait(Statement):
    """`wait duration`."""

    duration: Expr


@node
class Using(Statement):
    """`using resource by order within …:`, with its block. `otherwise` is that of its `else`."""

    resource: Expr
    order: list[Expr] | None
    within: Expr | None
    body: list[Statement]
    otherwise: list[Statement] | None


@node
class Give(Statement):
    """`give value to target`."""

    value: Expr
    target: Expr


@node
class Log(Statement):
    """`log value, value`."""

    values: list[Expr]


@node
class Set(Statement):
    """`set target = value`, which sets a param in a test."""

    target: Expr
    value: Expr


@node
class Run(Statement):
    """`run 6s` in a test, or `run 3 ticks` if `in_ticks`."""

    amount: Expr
    in_ticks: bool


@node
class RunRule(Statement):
    """`run rule name`, in a test."""

    name: Name


class RunSetup(Statement):
    """`run setup`, in a test."""


@node
class RunUntil(Statement):
    """`run until condition`, in a test."""

    condition: Expr


@node
class Expect(Statement):
    """`expect average value ~ wanted within …`, in a test. Only `value` must be there."""

    average: bool
    value: Expr
    wanted: Expr | None
    within: Expr | None


# Declarations


@node
class Declaration(Node):
    """Anything that a file declares. This base class stands for `use "name"` and `disable name`.

    `word` is the keyword that opens it, such as `rule`. One that has no name of its own, such as
    `space`, is named by that word.
    """

    word: str
    name: Name
    # The `##` comment above it.
    doc: str = field(default="", kw_only=True)
    # Whether `override` stands before it.
    override: bool = field(default=False, kw_only=True)

    @property
    def title(self) -> str:
        """How messages refer to it: `rule walk`, `test "it heals"` or `setup`."""
        if self.word in ("test", "invariant"):
            return f'{self.word} "{self.name.text}"'
        named_by_word = self.name.text.partition(" ")[0] == self.word and self.word in UNNAMED
        return self.name.text if named_by_word else f"{self.word} {self.name.text}"


# The opening words of the declarations that have no name of their own.
UNNAMED = frozenset({"space", "phases", "cells", "setup", "stop", "player"})


@node
class Space(Declaration):
    """`space width by height hex edges`, where `edges` is `wrap`, `bounded` or `open`."""

    width: Expr
    height: Expr
    hex: str | None
    edges: str


@node
class Names(Declaration):
    """`enum Name: values`, or `phases values`."""

    values: list[Name]


@node
class Value(Declaration):
    """`name: type = value`: a `param`, `const` or `var`, a field, or a function's parameter.

    A param may end with `in low..high`, and a field with `fold …`.
    """

    type: Node | None
    value: Expr | None
    low: Expr | None = None
    high: Expr | None = None
    fold: Expr | None = None


@node
class Column(Value):
    """`name: type from heading = value`, a column of a table.

    `heading` is a text, a position counted from 1, or `none` for no column. `value` is the default
    for an empty cell.
    """

    heading: Literal | None = None


@node
class RowFilter(Node):
    """`heading op value`, one condition of a table's `where`. `not in` has the op "not"."""

    heading: Literal
    op: str
    value: Expr


@node
class Table(Declaration):
    """`table Name from "path" …:`, with its options and its columns."""

    path: Name
    columns: list[Column]
    # What follows `by`: the heading or position of the column that names the rows, or else the
    # declared columns by whose values rows are looked up.
    key: Literal | None = None
    key_columns: list[Name] = field(default_factory=list)
    where: list[RowFilter] = field(default_factory=list)
    # The options that say how the file is laid out. `header` has its first row, and any last one.
    sheet: Name | None = None
    encoding: Name | None = None
    decimal: Name | None = None
    dates: Name | None = None
    times: Name | None = None
    until: Name | None = None
    header: list[Literal] = field(default_factory=list)
    keep: list[Name] = field(default_factory=list)
    skip: list[Name] = field(default_factory=list)

    @property
    def file(self) -> Path:
        """The table's file. `path` is relative to the file in which it is written."""
        return self.path.span.source.path.parent / self.path.text.replace("\\", "/")


@node
class Clause(Node):
    """An option of a rule, hook, behavior or player: `priority 2`, `single`, `wants …`."""

    word: str
    values: list[Expr]


@node
class Rule(Declaration):
    """`rule name for subject in phase clauses:`, with its block."""

    subject: Name | None
    phase: Name | None
    clauses: list[Clause]
    body: list[Statement]


@node
class Hook(Declaration):
    """`on event for subject clauses:`, with its block. Its name is `Event for Subject`."""

    event: Name
    subject: Name | None
    clauses: list[Clause]
    body: list[Statement]


@node
class Record(Declaration):
    """A declaration with fields: `kind`, `link`, `component`, `event`, `behavior` or `cells`."""

    fields: list[Value]
    # The names after `has`, `carries` and `with`, in that order.
    components: list[Name] = field(default_factory=list)
    carries: list[Name] = field(default_factory=list)
    behaviors: list[Creation] = field(default_factory=list)
    # The names after `for`: those that receive an event, or the one that a behavior runs on.
    subjects: list[Name] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)
    # The rules and hooks inside a behavior.
    members: list[Rule | Hook] = field(default_factory=list)
    # The types of a link's ends: one name after `between`, or two after `from` and `to`.
    ends: list[Name] = field(default_factory=list)


@node
class Function(Declaration):
    """`fn name(parameters) -> result for subject:`, with its block."""

    parameters: list[Value]
    result: Node | None
    subject: Name | None
    body: list[Statement]


@node
class Script(Declaration):
    """`setup:` or `test "name" seeds …:`, with its block."""

    seeds: Expr | None
    body: list[Statement]


@node
class Guess(Node):
    """`guess:` in a player, with its block."""

    body: list[Statement]


@node
class Player(Declaration):
    """`player for subject:`, with its lines. Its name is `for Subject`, or else `player`."""

    subject: Name | None
    clauses: list[Clause]
    guesses: list[Guess]


@node
class Pooling(Node):
    """`for variable in source where … by keys`, which makes a metric give many values in a run."""

    variable: Name
    source: Expr
    where: Expr | None
    keys: list[Expr] | None


@node
class Watch(Declaration):
    """`metric name[index] in unit = value pooling`, `invariant "name": value` or `stop when …`."""

    value: Expr
    indexes: list[Binding] = field(default_factory=list)
    unit: Name | None = None
    pooling: Pooling | None = None


@node
class Show(Declaration):
    """`show subject as glyph color … from start to end within reach where …`."""

    subject: Name
    glyph: Expr
    color: Expr | None
    start: Expr | None
    end: Expr | None
    reach: Expr | None
    where: Expr | None


@node
class ParsedFile:
    """The result of parsing one file: the declarations that parsed, and the syntax errors."""

    declarations: list[Declaration] = field(default_factory=list)
    errors: list[Diagnostic] = field(default_factory=list)
    # Every token of the declarations that failed to parse. A name among them is not reported as
    # unknown, since it may have been declared there.
    unreadable_words: set[str] = field(default_factory=set)
    # False if parsing stopped early because there were too many errors.
    is_whole: bool = True
