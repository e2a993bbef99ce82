"""Holds what the checker knows across declarations, and resolves the types that are written.

A check raises `InputError` for an error. One with no diagnostics gives up silently, because its
cause has been reported already.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, unknown
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Rows, Table
from rulesim.language.ir.glossary import GLOSSARY
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import (
    BASIC,
    UNKNOWN,
    Behavior,
    Entity,
    Enum,
    Event,
    ListOf,
    Named,
    PerEnum,
    Type,
    described,
)
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import Key, Linked, hidden_name, is_in_library

N = TypeVar("N", bound=Named)
# Reads the file of a `table`, given a function for the values of an enum that its `where` names.
OpenRows = Callable[[s.Table, Callable[[s.Name], list[str]]], Rows]

# The most items of a `float[Element]`: in a field or a local, and in a var or a param.
MOST_PER_ENUM, MOST_PER_ENUM_IN_A_GLOBAL = 100_000_000, 2**20
_NEVER_NONE = (types.TIMER, types.RESOURCE)
_NOUNS: dict[type, str] = {Entity: "kind", Behavior: "behavior", Event: "event", Enum: "enum"}
# Types of other languages, with their names here.
_FOREIGN_TYPES = {
    **dict.fromkeys(("double", "real", "number", "percent", "probability"), "float"),
    # A duration is a number of seconds.
    **dict.fromkeys(("duration", "time", "seconds"), "float"),
    **dict.fromkeys(("vec2", "vector", "Vector2", "point"), "vec"),
    "integer": "int",
    "boolean": "bool",
}


def input_error(code: Code, message: str, span: Span, **details: Any) -> InputError:
    """Return an `InputError` with one diagnostic, for the caller to raise."""
    return InputError(Diagnostic(code, message, span, **details))


@dataclass
class Mention:
    """One use of a name, for an editor: where it is declared, and the type that it has here."""

    span: Span
    # For a table's row it is a function, since finding it may take a second pass over the file.
    place: Span | Callable[[], Span] | None
    type: Type | None = None

    @property
    def declared(self) -> Span | None:
        return self.place() if callable(self.place) else self.place


@dataclass
class Context:
    """The model being built, the errors so far, and all else that declarations share."""

    linked: Linked
    model: CheckedModel
    errors: list[Diagnostic]
    # Consts, params and vars are checked when first named, since their types may be inferred.
    find_global: Callable[[str], t.Global | None]
    open_rows: OpenRows
    # For each name, the enums and tables that have a value of that name.
    enum_values: dict[str, list[Enum]] = field(default_factory=dict)
    # How many draws so far have had each place. See `Scope.place`.
    place_counts: Counter[str] = field(default_factory=Counter)
    routines: list[t.Routine] = field(default_factory=list)
    # Each metric that is read by name, as a function. It is None while it is being checked.
    metric_functions: dict[str, t.Function | None] = field(default_factory=dict)
    mentions: list[Mention] = field(default_factory=list)

    def mention(self, name: s.Name, declared: Span | None, type: Type | None = None) -> None:
        self.mentions.append(Mention(name.span, declared, type))

    def mention_declared(self, name: s.Name, namespace: str, key: str = "") -> None:
        """Record a use of a top-level name, which is declared under `key` if that differs."""
        if declaration := self.linked.declarations.get((namespace, key or name.text)):
            self.mention(name, declaration.name.span)

    def mention_row(self, name: s.Name, table: Table, rank: int) -> None:
        self.mentions.append(Mention(name.span, partial(table.rows.place, rank), table))

    def mention_listed(self, name: s.Name, key: Key, type: Type | None = None) -> None:
        """Record a use of an enum's value, a table's row or a phase, which `key` declares."""
        if isinstance(type, Table):
            self.mention_row(name, type, type.in_rules[name.text])
        elif isinstance(listing := self.linked.declarations.get(key), s.Names):
            spans = (each.span for each in listing.values if each.text == name.text)
            self.mention(name, next(spans, None), type)

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Record the errors that the block raises, and continue after it."""
        try:
            yield
        except InputError as error:
            self.errors += error.diagnostics

    def function(self, name: s.Name) -> t.Function | None:
        """Return the declared function that a call means, or None if it means a built-in.

        The model's own functions come first, so that a new built-in or library function breaks no
        model. The library always means its own function, or the built-in.
        """
        functions = self.model.functions
        if not is_in_library(name.span):
            return functions.get(name.text)
        if name.text in GLOSSARY:
            return None
        return functions.get(hidden_name(name.text)) or functions.get(name.text)

    def declared(self, namespace: str) -> list[str]:
        """Return the names that are declared in a namespace, such as "value" or "rule"."""
        return [name for space, name in self.linked.declarations if space == namespace]

    def not_found(
        self, noun: str, name: s.Name, among: Iterable[str], listing: str = ""
    ) -> InputError:
        """Return the error for an unknown name, with suggestions from `among`.

        It is silent if the name may be declared in text that could not be parsed.
        """
        if name.text in self.linked.unreadable_words or not self.linked.complete:
            return InputError()
        message = f"there is no {noun} named `{name.text}`"
        diagnostic = unknown(Code.UNKNOWN_NAME, message, name.text, name.span, among, listing)
        diagnostic.cause = message
        return InputError(diagnostic)

    def need_space(self, span: Span) -> None:
        """Raise unless the model declares a space."""
        if ("space", "space") not in self.linked.declarations:
            if "space" in self.linked.unreadable_words or not self.linked.complete:
                raise InputError
            help = "declare one, such as `space 100 by 100 wrap`"
            message = "this needs a space, but the model does not declare one"
            raise input_error(Code.MISPLACED, message, span, help=help, cause=message)

    def cell(self, span: Span) -> Entity:
        """Return the kind `Cell`, and note that the model uses the grid."""
        self.need_space(span)
        if not self.model.cell:
            raise input_error(
                Code.AMBIGUOUS,
                "this needs the grid's `Cell`, but the model has its own type with that name",
                span,
                help="rename your own `Cell`",
            )
        self.model.uses_cells = True
        return self.model.cell

    def named(self, name: s.Name, category: type[N]) -> N:
        """Return the declared type of this name. Raise if it is unknown or of another category."""
        found = self.model.types.get(name.text)
        if name.text == "Cell" and found is self.model.cell:
            found = self.cell(name.span)
        self.mention_declared(name, "type")
        if isinstance(found, category):
            return found
        noun = _NOUNS.get(category, "type")
        if found:
            raise input_error(
                Code.MISMATCH,
                f"`{found}` is not {'an' if noun[0] == 'e' else 'a'} {noun}",
                name.span,
            )
        fitting = [n for n, other in self.model.types.items() if isinstance(other, category)]
        if category is Named:
            fitting += BASIC
        error = self.not_found(noun, name, fitting, f"the {noun}s are")
        if error.diagnostics and (meant := _FOREIGN_TYPES.get(name.text)):
            error.diagnostics[0].help, error.diagnostics[0].fix = f"write `{meant}`", meant
        elif error.diagnostics and name.text.lower() in ("str", "string", "text"):
            error.diagnostics[
                0
            ].help = "there is no type for text; declare an `enum` that lists the choices"
        raise error

    def type(self, written: s.Node) -> Type:
        """Return the type that is written, or record the error and return `UNKNOWN`."""
        with self.recovering():
            return self._type(written)
        return UNKNOWN

    def _type(self, written: s.Node) -> Type:
        """Return the type that is written, or raise."""
        match written:
            case s.Name(text="list"):
                raise input_error(
                    Code.MISMATCH,
                    "`list` needs the type of its items",
                    written.span,
                    help="write, for example, `list[float]`",
                )
            case s.Name():
                is_own = written.text in self.model.types
                return (not is_own and BASIC.get(written.text)) or self.named(written, Named)
            case s.OptionalType():
                inner = self._type(written.inner)
                if isinstance(inner, Event | ListOf | PerEnum) or inner in _NEVER_NONE:
                    raise input_error(
                        Code.MISMATCH, f"{described(inner)} cannot be optional", written.span
                    )
                return types.optional(inner)
            case s.IndexedType(base=s.Name(text="list")):
                return list_of(self._type(written.index), written.span)
            case s.IndexedType(index=s.Name() as name):
                return per_enum(self._type(written.base), self.named(name, Enum), written.span)
        raise input_error(
            Code.MISMATCH, "only an enum or a table can go in these brackets", written.span
        )


def list_of(item: Type, span: Span) -> ListOf:
    """Return the type `list[item]`, or raise if a list cannot hold that."""
    if item is UNKNOWN:
        raise InputError
    if not (types.is_plain(item) or isinstance(item, Entity)):
        notes = ["a list holds numbers, bools, vecs, dice, enum values or entities"]
        raise input_error(Code.MISMATCH, f"a list cannot hold {described(item)}", span, notes=notes)
    return ListOf(item)


def per_enum(item: Type, enum: Enum, span: Span) -> PerEnum:
    """Return the type `item[enum]`, which has an item for each value of the enum."""
    if isinstance(types.required(item), Event | Behavior) or item in (types.NONE, types.NOTHING):
        raise input_error(
            Code.MISMATCH, f"{described(item)} cannot be stored for each `{enum}`", span
        )
    whole = PerEnum(item, enum)
    check_size(whole, MOST_PER_ENUM, span)
    inner = types.required(whole.innermost)
    if isinstance(inner, Entity | ListOf) or inner in _NEVER_NONE:
        help = (
            "the limit is lower for entities, lists, timers and resources; spawn an entity for "
            "each item instead"
        )
        check_size(whole, types.MOST_UNPACKED, span, help)
    return whole


def check_size(type: Type, most: int, span: Span, help: str = "use a list, or links") -> None:
    """Raise if a type such as `float[Element]` has more than `most` items."""
    if isinstance(type, PerEnum) and type.size > most:
        message = f"this holds {type.size:,} values, but the limit is {most:,}"
        raise input_error(Code.LIMIT, message, span, help=help)
