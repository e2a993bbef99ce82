"""Holds the names that are visible within one declaration, and is the entry to checking its code.

A check raises `InputError` for an error. `Scope.check` records it and returns an expression of
unknown type, so that checking goes on and later checks stay silent about it. `s` is the syntax
tree's nodes, and `t` is the typed tree's. A routine's *subject* is the kind that it runs for.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import singledispatch
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, unknown
from rulesim.language.check.context import Context, input_error
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.declared_tables import Column, Table
from rulesim.language.ir.types import (
    FLOAT,
    INT,
    UNKNOWN,
    VEC,
    Entity,
    Enum,
    Field,
    ListOf,
    Record,
    Type,
    described,
)
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import is_repeatable, unnumbered

CLOCKS = {"dt": FLOAT, "now": FLOAT, "tick": INT}
# The nodes of an expression that only names a stored value, such as `wolf.prey[fire]`.
_PARTS_OF_A_VARIABLE = t.LocalRead | t.FieldRead | t.GlobalRead | t.Self | t.Index | t.Constant


def known(expr: t.Expr) -> t.Expr:
    """Return the expression, or give up silently if it holds an error that has been reported."""
    if types.required(expr.type) is UNKNOWN:
        raise InputError
    return expr


def held_value(value: t.Expr) -> tuple[t.Local, t.LocalRead]:
    """Return a hidden local for a value and a read of it, so that the value is computed once."""
    local = t.Local("", types.required(value.type), value.span)
    return local, t.LocalRead(value.span, local.type, local)


@singledispatch
def check_expression(expr: s.Expr, scope: "Scope", hint: Type | None) -> t.Expr:
    """Return the typed form of an expression. The modules of `code/` register a case for each node.

    `hint` is the type that is expected, if any. It finds enum values, and converts nothing.
    """
    raise AssertionError(expr)


class Scope:
    """The state of checking one routine, such as a rule or a function."""

    def __init__(self, context: Context, routine: t.Routine, pure: str = "") -> None:
        self.context = context
        self.model = context.model
        self.routine = routine
        # Where no effects are allowed, what to call this place in messages, such as "a metric".
        self.pure = pure
        # Whether `choose` may stand here even so, as it may in the condition of an `if`.
        self.allows_choice = False
        # The locals of each open block, innermost last, and of the blocks that have ended.
        self.blocks: list[dict[str, t.Local]] = [{}]
        self.ended: dict[str, t.Local] = {}
        # The value after `=`, for each `let` whose type is inferred from it.
        self.let_values: dict[t.Local, Span] = {}
        # The variables of the loops over `links(…)`.
        self.followed: dict[t.Local, t.Linked] = {}
        # How many loops enclose the current statement.
        self.loops = 0
        # In a default: the record being made, and its fields that are not yet set.
        self.making: Record | None = None
        self.is_unset: Callable[[str], bool] = lambda name: False
        self.has_lost_subject = False
        # Whether `elapsed` is defined here, and the names of colours if those are.
        self.has_elapsed = False
        self.colors: frozenset[str] = frozenset()
        context.routines.append(routine)

    def check(self, expr: s.Expr, hint: Type | None = None) -> t.Expr:
        """Return the typed form of an expression. After an error, its type is `UNKNOWN`."""
        with self.context.recovering():
            checked = check_expression(expr, self, hint)
            self.mention(expr, checked)
            if checked.type is types.NOTHING:
                raise input_error(
                    Code.MISMATCH,
                    f"`{expr.span.brief}` does not return a value",
                    expr.span,
                    help="declare the function's return type, as in `-> float`",
                )
            return checked
        return t.Constant(expr.span, UNKNOWN, None)

    def mention(self, written: s.Expr, checked: t.Expr) -> None:
        """Record a use of a name for the editor. `field` does that for the fields that it finds."""
        name, context = getattr(written, "name", written), self.context
        if not isinstance(name, s.Name):
            return
        match checked:
            case t.LocalRead():
                context.mention(name, checked.local.span, checked.type)
            case t.FieldRead(owner=t.Self()) if written is name:
                context.mention(name, checked.field.span, checked.type)
            case t.Call():
                context.mention(name, checked.function.span)
            case t.Index(owner=t.GlobalRead(variable=Column() as column)):
                context.mention(name, column.span, checked.type)
            case t.Constant(type=Enum(name=enum, in_rules=ranks)) if name.text in ranks:
                context.mention_listed(name, ("type", enum), checked.type)
            case _:
                variable = self.model.globals.get(name.text) if written is name else None
                context.mention(name, variable.span if variable else None, checked.type)

    def field(self, record: Record, name: s.Name) -> Field:
        """Return a record's field, or raise with suggestions."""
        found = _find_field(record, name, self.routine)
        self.context.mention(name, None if found.computed else found.span, found.type)
        return found

    def expect(self, expr: s.Expr, wanted: Type) -> t.Expr:
        """Check an expression, and convert it to the wanted type."""
        return self.convert(self.check(expr, wanted), wanted)

    def convert(self, expr: t.Expr, wanted: Type) -> t.Expr:
        """Return the expression as the wanted type, or record a mismatch."""
        if expr.type == wanted:
            return expr
        if UNKNOWN in (expr.type, wanted):
            return t.Constant(expr.span, UNKNOWN, None)
        match expr.type, wanted:
            case ListOf(item=item), ListOf() as wider if types.converts(item, wider.item):
                return self._converted_items(expr, item, wider)
        if not types.converts(expr.type, wanted):
            self.context.errors.append(mismatch(expr, wanted, self))
            return t.Constant(expr.span, UNKNOWN, None)
        if isinstance(expr, t.Constant) and wanted is FLOAT:
            return t.Constant(expr.span, FLOAT, float(expr.value))
        return t.Convert(expr.span, wanted, expr)

    def _converted_items(self, items: t.Expr, item: Type, wanted: ListOf) -> t.Expr:
        """Return a list with its items converted, as from `list[Person]` to `list[Node]`."""
        span, each = items.span, t.Local("this item", item, items.span)
        loop = t.Loop(span, each, t.Items(span, item, items), None)
        value = self.convert(t.LocalRead(span, item, each), wanted.item)
        return t.Query(span, wanted, "list", loop, value, None, "")

    def definite(self, expr: s.Expr, hint: Type | None = None) -> t.Expr:
        """Check an expression, and raise if it is optional or holds an error."""
        checked = known(self.check(expr, hint))
        if isinstance(checked.type, types.Optional):
            raise InputError(may_be_none(checked, self))
        return checked

    def entity(self, expr: s.Expr | None, span: Span) -> tuple[t.Expr, Entity]:
        """Check an expression that gives an entity, perhaps optional. Return it and its kind.

        If none is written, it is `self`.
        """
        checked = known(self.check(expr)) if expr else self.self(span)
        entity = types.required(checked.type)
        if not isinstance(entity, Entity):
            message = f"expected an entity, but this is {described(checked.type)}"
            raise input_error(Code.MISMATCH, message, checked.span)
        return checked, entity

    def position(self, expr: t.Expr) -> t.Expr:
        """Return a vec as it is, or an entity's `pos`."""
        entity = types.required(expr.type)
        if not isinstance(entity, Entity):
            return self.convert(expr, VEC)
        if entity is not expr.type:
            raise InputError(may_be_none(expr, self))
        if not entity.has_position:
            if "pos" in entity.fields:
                known(t.FieldRead(expr.span, entity.fields["pos"].type, expr, entity.fields["pos"]))
            raise input_error(
                Code.MISMATCH,
                f"`{entity}` has no position",
                expr.span,
                help=f"give `{entity}` the field `pos: vec`",
            )
        return t.FieldRead(expr.span, VEC, expr, entity.fields["pos"])

    def constant(self, expr: s.Expr, wanted: Type) -> Any:
        """Check an expression, and return its value, which must be known before the run."""
        before = len(self.context.errors)
        checked = known(self.expect(expr, wanted))
        if len(self.context.errors) > before:
            raise InputError
        return evaluate(checked)

    def condition(self, expr: s.Expr, allows_choice: bool = False) -> t.Expr:
        """Check a bool that may have no effects."""
        with self.without_effects("a condition", allows_choice):
            return self.expect(expr, types.BOOL)

    @contextmanager
    def without_effects(self, context: str, allows_choice: bool = False) -> Iterator[None]:
        """Forbid effects within the block. `context` names the place in messages."""
        outer = self.pure, self.allows_choice
        self.pure, self.allows_choice = self.pure or context, allows_choice
        try:
            yield
        finally:
            self.pure, self.allows_choice = outer

    @contextmanager
    def block(self) -> Iterator[None]:
        """Open a block, whose locals end with it."""
        self.blocks.append({})
        try:
            yield
        finally:
            self.ended |= self.blocks.pop()

    def declare(self, name: s.Name, type: Type, mutable: bool = False) -> t.Local:
        """Add a local to the innermost block."""
        with self.context.recovering():
            if name.text == "self":
                raise input_error(
                    Code.DUPLICATE,
                    "`self` cannot be declared: it always means the entity that the code runs for",
                    name.span,
                )
            if first := self.blocks[-1].get(name.text):
                raise input_error(
                    Code.DUPLICATE,
                    f"`{name.text}` is declared twice",
                    name.span,
                    related=[(first.span, "first declared here")],
                    help="to give it a new value, leave out `let`",
                )
        self.context.mention(name, name.span, type)
        local = self.blocks[-1][name.text] = t.Local(name.text, type, name.span, mutable)
        return local

    def place(self, call: str) -> str:
        """Return a name for the place of a random draw, or of a call that may draw.

        It is hashed into the draw's key. It holds no line number, so that edits elsewhere do not
        change the draw.
        """
        place = f"{unnumbered(self.routine.title)}/{call}"
        if is_repeatable(self.routine.title):
            # `name_draw_places` finishes it, once it is known what the draw is for.
            return place
        self.context.place_counts[place] += 1
        return f"{place}/{self.context.place_counts[place]}"

    def effect(self, span: Span) -> None:
        """Note that the routine changes the world here."""
        self.routine.effect = self.routine.effect or span

    def self(self, span: Span) -> t.Expr:
        """Return the expression `self`, or raise if the routine has no subject."""
        if self.routine.subject is None:
            if self.context.linked.unreadable_words or self.has_lost_subject:
                raise InputError
            raise input_error(
                Code.MISPLACED,
                f"this needs `self`, but `{self.routine.title}` does not run for an entity",
                span,
                help="name the entity or position that you mean, or declare this `for` a kind",
                cause=(self.routine.span, "self"),
            )
        return t.Self(span, self.routine.subject)

    def lose_subject(self) -> None:
        """Stop reporting unknown names after an error in `for Kind`: any might be its field."""
        self.has_lost_subject = True

    def own_records(self) -> list[Record]:
        """Return the records whose fields are bare names here, in order of precedence."""
        records = (self.making, self.routine.behavior, self.routine.subject)
        return [record for record in dict.fromkeys(records) if record]

    def own_field(self, name: str) -> tuple[Record, Field] | None:
        """Return the field that a bare name means, with its record; or None."""
        for record in self.own_records():
            if name in record.fields and not (record is self.making and self.is_unset(name)):
                return record, record.fields[name]
        return None

    def lookup(self, name: s.Name) -> t.Expr | None:
        """Return what a bare name means: a local, a field, a global or a built-in; or None.

        Enum values are not found here, since they depend on the type that is expected.
        """
        span, text = name.span, name.text
        if text == "self":
            return self.self(span)
        for block in reversed(self.blocks):
            if text in block:
                return t.LocalRead(span, block[text].type, block[text])
        variable = self.context.find_global(text)
        if own := self.own_field(text):
            record, found = own
            if variable:
                help = f"rename one of them, or write `self.{text}` for the field"
                raise input_error(
                    Code.AMBIGUOUS,
                    f"`{text}` could be the field of `{record}` or the {variable.word}",
                    span,
                    related=[(found.span, "the field"), (variable.span, f"the {variable.word}")],
                    help=help if isinstance(record, Entity) else "rename one of them",
                    cause=(found.span, variable.span),
                )
            return t.FieldRead(span, found.type, t.Self(span, record), found)
        if variable:
            self.model.used.add(variable)
            if variable.word == "const" and isinstance(variable.value, t.Constant):
                return t.Constant(span, variable.type, variable.value.value)
            return t.GlobalRead(span, variable.type, variable)
        return self._built_in(name)

    def _built_in(self, name: s.Name) -> t.Expr | None:
        span, text = name.span, name.text
        if text in CLOCKS:
            return t.Clock(span, CLOCKS[text], text)
        if text == "elapsed" and self.has_elapsed:
            return t.Clock(span, FLOAT, text)
        if text == "pi":
            return t.Constant(span, FLOAT, math.pi)
        if text == "cell" and (subject := self.routine.subject) and subject.has_position:
            return t.CellAt(span, self.context.cell(span), self.position(self.self(span)))
        if text in self.colors:
            return t.Constant(span, types.TEXT, text)
        return None

    def visible_names(self) -> list[str]:
        """Return the names that could be suggested here."""
        names = [name for block in self.blocks for name in block]
        names += [name for record in self.own_records() for name in record.fields]
        return [
            *names,
            *self.context.declared("value"),
            *self.context.enum_values,
            *CLOCKS,
            *self.colors,
        ]


def may_be_none(expr: t.Expr, scope: Scope, alternative: str = "") -> Diagnostic:
    """Return the error for using an optional where a value is needed.

    All such uses of one local, field or var in a routine share a `cause`, so only the first is
    reported. The help offers `if let`, and then the `alternative`, which by default is `else`.
    """
    expr = _optional_part(expr)
    text, nodes = _shortened(expr.span), list(s.walk(expr))
    is_variable = all(isinstance(node, _PARTS_OF_A_VARIABLE) for node in nodes)
    subject = f"`{text}`" if is_variable and text != "…" else "this"
    message = f"{subject} may be `none`, because it is {described(expr.type)}"
    diagnostic = Diagnostic(Code.OPTIONAL, message, expr.span)
    if is_variable:
        locals = (node.local for node in nodes if isinstance(node, t.LocalRead))
        diagnostic.cause = scope.routine.span, expr.span.brief, *(each.span for each in locals)

    unwrap, default = f"unwrap it with `if let x = {text}:`", f"({text} else …)"
    match expr:
        case t.LocalRead(local=local) if local in scope.let_values:
            binding = f"let {local.name} = {_shortened(scope.let_values[local])}"
            unwrap, default = f"replace the `let` with `if {binding}:`", f"{binding} else …"
            diagnostic.related = [(local.span, "this `let` gives it a value that may be `none`")]
        case t.LocalRead(local=each) | t.FieldRead(field=each) | t.GlobalRead(variable=each):
            unwrap = f"unwrap it with `if let {each.name} = {text}:`"
            diagnostic.related = [(each.span, "it is declared as optional here")]
    # An event cannot be given a default.
    if not (alternative or types.event_of(expr.type)):
        alternative = f"give it a default: `{default}`"
    diagnostic.help = f"{unwrap}, or {alternative}" if alternative else unwrap
    return diagnostic


def _optional_part(expr: t.Expr) -> t.Expr:
    """Return what makes an expression optional, looking inside conversions and conditionals."""
    match expr:
        case t.Convert():
            parts = [expr.value]
        case t.Conditional():
            parts = [expr.then, expr.otherwise]
        case _:
            return expr
    return first_optional(parts) or expr


def first_optional(values: list[t.Expr]) -> t.Expr | None:
    """Return the first value that is optional as written, and not only by a conversion."""
    for part in map(_optional_part, values):
        if isinstance(part.type, types.Optional) and not isinstance(part, t.Convert):
            return part
    return None


def _shortened(span: Span) -> str:
    return span.brief if len(span.brief) < 40 else "…"


def mismatch(expr: t.Expr, wanted: Type, scope: Scope) -> Diagnostic:
    """Return the error of using an expression of the wrong type, with advice if there is any."""
    given = expr.type
    message = f"expected {described(wanted)}, but this is {described(given)}"
    if isinstance(given, types.Optional):
        if wanted is types.BOOL:
            # This shares its cause with the uses of `target` that follow `if target:`.
            alternative = "" if given.inner is wanted else "test it with `exists(…)`"
            optional = may_be_none(expr, scope, alternative)
            return replace(optional, code=Code.MISMATCH, message=message, span=expr.span)
        if types.converts(given.inner, wanted):
            return may_be_none(expr, scope)
    help = ""
    if given is FLOAT and types.required(wanted) is INT:
        help = (
            "use `round(…)`, or `div` in place of `/`; or declare the int as a float, as in `0.0`"
        )
    elif given is types.DICE:
        help = "for a number, write `roll(…)` or `.mean`"
    elif given is types.TIMER:
        help = "use the timer's `.done` or `.left`"
    elif given is types.RESOURCE:
        help = "use the resource's `.capacity`, `.busy`, `.waiting` or `.utilisation`"
    elif wanted is types.BOOL and given in types.NUMBERS:
        help = "compare it, as in `x > 0`"
    elif given is types.BOOL and wanted in types.NUMBERS:
        help = "write `int(…)` to count true as 1"
    elif given is types.NONE:
        help = f"only an optional can be `none`; its type would be `{wanted}?`"
    elif isinstance(given, ListOf) and isinstance(wanted, types.PerEnum):
        help = (
            f"a list is not indexed by `{wanted.enum}`; assign each item in a loop, in `setup` for "
            f"a var: `for x in {wanted.enum}: NAME[x] = …`"
        )
    elif given is types.TEXT and isinstance(wanted, Enum):
        help = "write an enum value without quotes"
        if isinstance(wanted, Table):
            help = f"write `{wanted}[{expr.span.brief}]`"
    return Diagnostic(Code.MISMATCH, message, expr.span, help=help)


def _find_field(record: Record, name: s.Name, routine: t.Routine) -> Field:
    if name.text in record.fields:
        return record.fields[name.text]
    message = f"`{record}` has no field named `{name.text}`"
    among = f"`{record}` has these fields"
    diagnostic = unknown(Code.UNKNOWN_FIELD, message, name.text, name.span, record.fields, among)
    diagnostic.cause = routine.span, message
    if diagnostic.fix:
        diagnostic.related = [
            (record.fields[diagnostic.fix].span, "a similar field is declared here")
        ]
    elif name.text in ("x", "y") and "pos" in record.fields:
        diagnostic.help, diagnostic.fix = "read it from the entity's position", f"pos.{name.text}"
    elif name.text == "cell" and "pos" in record.fields:
        diagnostic.help = "the cell under another entity is `cell_at(e)`"
    raise InputError(diagnostic)
