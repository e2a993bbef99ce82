"""Checks the declarations of types: enums, tables, kinds, links, components, behaviors and events.

A *record* is any of those that has fields. `s` is the syntax tree's nodes, and `t` is the typed
tree's.
"""

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.commands import check_attachment
from rulesim.language.check.code.expressions import zero
from rulesim.language.check.code.links import type_ends
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.scope import Scope
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import MOST_KEYED_ROWS, Table
from rulesim.language.ir.types import (
    BASIC,
    INT,
    VEC,
    Behavior,
    Entity,
    Enum,
    Event,
    Field,
    Record,
    Type,
)
from rulesim.language.syntax import nodes as s

# A reference keeps its kind or behavior in ten bits.
MAX_TYPES = 1000
MAX_ENUM_VALUES = 30_000


def distinct(names: list[s.Name], context: Context) -> list[str]:
    """Return the names without repeats, and report each repeat as an error."""
    seen: dict[str, s.Name] = {}
    for name in names:
        with context.recovering():
            if (first := seen.setdefault(name.text, name)) is not name:
                raise input_error(
                    Code.DUPLICATE,
                    f"`{name.text}` is declared twice",
                    name.span,
                    related=[(first.span, "first declared here")],
                )
    return list(seen)


def clauses(
    written: list[s.Clause], allowed: tuple[str, ...], owner: str, context: Context
) -> dict[str, s.Clause]:
    """Return a declaration's clauses by keyword. Report any that is repeated or not allowed."""
    found: dict[str, s.Clause] = {}
    for clause in written:
        with context.recovering():
            if clause.word not in allowed:
                notes = [f"{owner} takes: {', '.join(allowed)}"]
                raise input_error(
                    Code.MISPLACED,
                    f"`{clause.word}` does not apply to {owner}",
                    clause.span,
                    notes=notes,
                )
            if found.setdefault(clause.word, clause) is not clause:
                raise input_error(Code.DUPLICATE, f"`{clause.word}` is given twice", clause.span)
    return found


def check_storable(type: Type, span: Span, in_event: bool = False) -> None:
    """Raise if a field or a var cannot have this type."""
    inner = type
    while isinstance(inner, types.Optional | types.PerEnum):
        inner = inner.inner if isinstance(inner, types.Optional) else inner.item
    if isinstance(inner, Behavior | Event) or inner in (types.TEXT, types.NONE):
        raise input_error(
            Code.MISMATCH, f"{types.described(inner)} cannot be stored in a field or a global", span
        )
    if inner is types.RESOURCE and in_event:
        help = "send the entity that has the resource, or an enum value that identifies it"
        raise input_error(Code.MISMATCH, "an event cannot hold a resource", span, help=help)
    if types.needs_a_value(type) and not in_event:
        fix = str(type).replace(str(inner), f"{inner}?", 1) if span.text == str(type) else None
        raise input_error(
            Code.OPTIONAL,
            f"a stored `{inner}` may be destroyed later, so its type must be optional",
            span,
            help=f"write `{inner}?`",
            fix=fix,
        )


class Records:
    """Declares all the types. They may name each other in any order, so it takes three passes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.written: dict[Record, s.Record] = {}
        self.field_positions: dict[Record, dict[str, int]] = {}
        # This is False while a record's fields are being declared, which reveals a cycle.
        self.finished: dict[Record, bool] = {}
        # The types that have been started. A table's `where` may need an enum that comes later.
        self._begun: set[s.Declaration] = set()
        self.declared_fields: dict[Field, tuple[Record, s.Value]] = {}

    def declare_names(self) -> None:
        """Make the first pass, which adds each type to the model with no fields."""
        declarations = self.context.linked.declarations
        for (namespace, _), declaration in declarations.items():
            if namespace == "type" and declaration not in self._begun:
                with self.context.recovering():
                    self._declare(declaration)
        cells = declarations.get(("cells", "cells"))
        if grid := cells or declarations.get(("space", "space")):
            with self.context.recovering():
                self._declare_cell(grid.name.span, cells)

    def _declare(self, declaration: s.Declaration) -> None:
        """Add one type to the model."""
        model, name, span = self.context.model, declaration.name.text, declaration.name.span
        self._begun.add(declaration)
        if name in (*BASIC, "list") and name not in types.MAY_BE_HIDDEN:
            raise input_error(
                Code.DUPLICATE, f"`{name}` is a built-in type", span, help="choose another name"
            )
        if isinstance(declaration, s.Names | s.Table):
            enum = model.types[name] = self._enum(declaration)
            for value in enum.in_rules:
                self.context.enum_values.setdefault(value, []).append(enum)
            if isinstance(enum, Table) and enum.is_keyed:
                if len(enum.values) > MOST_KEYED_ROWS:
                    raise input_error(
                        Code.LIMIT, f"a table has at most {MOST_KEYED_ROWS:,} rows", span
                    )
            elif len(enum.values) > MAX_ENUM_VALUES:
                most = (
                    f"an enum has at most {MAX_ENUM_VALUES:,} values, and a table at most "
                    f"{MAX_ENUM_VALUES:,} rows"
                )
                help = "a table may have more if it is looked up by its columns, as with `by day`"
                raise input_error(
                    Code.LIMIT, most, span, help=help if isinstance(enum, Table) else ""
                )
            return
        assert isinstance(declaration, s.Record)
        record: Record = Entity(
            name,
            span,
            is_kind=declaration.word in ("kind", "link"),
            is_link=declaration.word == "link",
            is_one_way=len(declaration.ends) == 2,
        )
        if declaration.word in ("event", "behavior"):
            record = (Event if declaration.word == "event" else Behavior)(name, span)
        model.types[name], self.written[record] = record, declaration
        if len(self.written) == MAX_TYPES + 1:
            raise input_error(
                Code.LIMIT,
                f"a model has at most {MAX_TYPES:,} kinds, components, behaviors and events",
                span,
            )

    def _enum(self, declaration: s.Names | s.Table) -> Enum:
        if isinstance(declaration, s.Names):
            return Enum(declaration.name.text, distinct(declaration.values, self.context))
        try:
            rows = self.context.open_rows(declaration, self._values_of)
        except InputError:
            # Any word might have been one of its rows.
            self.context.linked.complete = False
            raise
        return Table(declaration.name.text, rows.names, rows, bool(declaration.key_columns))

    def _values_of(self, name: s.Name) -> list[str]:
        """Return the values of the enum or the table that a table's `where` names."""
        context = self.context
        declaration = context.linked.declarations.get(("type", name.text))
        if declaration and declaration not in self._begun:
            self._declare(declaration)
        elif declaration and name.text not in context.model.types and context.linked.complete:
            raise input_error(
                Code.CYCLE, f"the rows of `{name.text}` depend on themselves", name.span
            )
        if not declaration:
            raise context.not_found("enum or table", name, context.declared("type"))
        return context.named(name, Enum).values

    def _declare_cell(self, span: Span, written: s.Declaration | None) -> None:
        """Add the kind `Cell`, which a model with a space has. `written` is its `cells:` block."""
        model = self.context.model
        if taken := model.types.get("Cell"):
            if written:
                raise input_error(
                    Code.DUPLICATE,
                    f"`cells:` declares the kind `{taken}`, but the model already has a type with "
                    "that name",
                    span,
                    help="rename your own `Cell`",
                )
            return
        cell = model.types["Cell"] = Entity("Cell", span, is_kind=True, is_cell=True)
        for name, type in (("x", INT), ("y", INT), ("pos", VEC)):
            cell.fields[name] = Field(
                name, type, span, t.Routine(f"Cell.{name}", span), computed=True
            )
        blank = s.Record(span, "cells", s.Name(span, "cells"), [])
        self.written[cell] = written if isinstance(written, s.Record) else blank
        if written:
            self.context.cell(span)

    def declare_fields(self) -> None:
        """Make the second pass, which gives each record its fields and their types."""
        for record in self.written:
            self._declare_fields(record)
        for kind in self.context.model.kinds:
            for entity in (kind, *kind.components):
                entity.kinds.append(kind)
        for link in self.context.model.links:
            type_ends(link, self.written[link].ends, self.context)

    def _declare_fields(self, record: Record) -> None:
        """Give one record its fields, after those of its components."""
        if record in self.finished:
            return
        self.finished[record] = False
        context, written = self.context, self.written[record]
        for end, kind in zip(("source", "target"), written.ends * 2, strict=False):
            routine = t.Routine(f"{record}.{end}", kind.span)
            record.fields[end] = Field(end, types.UNKNOWN, kind.span, routine, is_end=True)
        for name in written.components:
            with context.recovering():
                self._include(record, name)
        for name in written.carries + written.subjects:
            with context.recovering():
                entity = context.named(name, Entity)
                if isinstance(record, Behavior):
                    record.host = entity
                elif isinstance(record, Event):
                    record.receivers.append(entity)
                elif isinstance(record, Entity):
                    record.carries.append(entity)
        distinct([field.name for field in written.fields], context)
        for declaration in written.fields:
            with context.recovering():
                self._add_field(record, declaration)
        self.finished[record] = True

    def _include(self, record: Record, name: s.Name) -> None:
        """Copy the fields of a component into the record that `has` it."""
        assert isinstance(record, Entity)
        component = self.context.named(name, Entity)
        if component.is_kind:
            raise input_error(
                Code.MISMATCH,
                f"`{component}` is a kind, but `has` takes only components",
                name.span,
                help="move the shared fields into a `component`",
            )
        self._declare_fields(component)
        if not self.finished[component]:
            raise input_error(
                Code.CYCLE, f"`{component}` would include itself through `has`", name.span
            )
        record.components = list(
            dict.fromkeys([*record.components, component, *component.components])
        )
        record.carries += component.carries
        for field in component.fields.values():
            first = record.fields.setdefault(field.name, field)
            if first.computed and first.type == field.type:
                raise input_error(
                    Code.READ_ONLY,
                    f"a cell's `{field.name}` is fixed, so it cannot come from `{component}`",
                    name.span,
                )
            # Two components may both ask for `pos: vec`, so long as they agree.
            if first.type != field.type or (
                first is not field and self._has_default(first) and self._has_default(field)
            ):
                raise input_error(
                    Code.DUPLICATE,
                    f"`{record}` would get two different fields named `{field.name}`",
                    name.span,
                    related=[
                        (first.span, "one is declared here"),
                        (field.span, "the other is declared here"),
                    ],
                )
            if self._has_default(field):
                record.fields[field.name] = field

    def _has_default(self, field: Field) -> bool:
        return self.declared_fields[field][1].value is not None

    def _add_field(self, record: Record, declaration: s.Value) -> None:
        """Add a field that the record itself declares. It may give a component's a new default."""
        assert declaration.type
        name, span = declaration.name.text, declaration.name.span
        field = Field(
            name, self.context.type(declaration.type), span, t.Routine(f"{record}.{name}", span)
        )
        first = record.fields.get(name)
        if name == "self" or (first and (first.computed or first.is_end)):
            raise input_error(
                Code.DUPLICATE, f"`{name}` is built in here", span, help="choose another name"
            )
        if first and not (first.type == field.type or types.UNKNOWN in (first.type, field.type)):
            raise input_error(
                Code.DUPLICATE,
                f"the field `{name}` is already declared as {types.described(first.type)}",
                span,
                related=[(first.span, "declared here")],
            )
        record.fields[name], self.declared_fields[field] = field, (record, declaration)
        if declaration.fold:
            if not isinstance(record, Event):
                raise input_error(
                    Code.MISPLACED, "only an event's field can have a `fold`", declaration.fold.span
                )
            item = field.type.item if isinstance(field.type, types.PerEnum) else field.type
            field.fold = t.Fold(
                t.Local("old", item, span), t.Local("new", item, span), t.Constant(span, item, None)
            )
        check_storable(field.type, declaration.type.span, isinstance(record, Event))
        if declaration.value:
            field.default = t.Constant(span, types.UNKNOWN, None)

    def check_bodies(self) -> None:
        """Make the third pass, which checks the code: defaults, folds and clauses."""
        for field, (record, declaration) in self.declared_fields.items():
            with self.context.recovering():
                self._check_default(record, field, declaration)
        for record, written in self.written.items():
            with self.context.recovering():
                if isinstance(record, Behavior):
                    self._check_behavior(record, written)
        for kind in self.context.model.kinds:
            for entity in (*kind.components, kind):
                scope = Scope(
                    self.context,
                    t.Routine(f"{kind} has {entity} with", entity.span, entity),
                    "a default",
                )
                for creation in self.written[entity].behaviors:
                    with self.context.recovering():
                        kind.behaviors.append(check_attachment(creation, entity, scope))

    def _positions(self, record: Record) -> dict[str, int]:
        if record not in self.field_positions:
            self.field_positions[record] = {name: at for at, name in enumerate(record.fields)}
        return self.field_positions[record]

    def _check_default(self, record: Record, field: Field, declaration: s.Value) -> None:
        """Check a field's default, which sees only the fields above it, and its `fold`."""
        routine, kinds = (
            field.routine,
            self.context.model.kinds if isinstance(record, Behavior) else [],
        )
        if isinstance(record, Entity):
            routine.subject = record
        # A dormant behavior has no host whose fields it could read.
        elif isinstance(record, Behavior) and all(map(record.runs_on, filter(record.fits, kinds))):
            routine.subject = record.host
        if declaration.value:
            scope = Scope(self.context, routine, "a default")
            # A kind may give a component's field a new default; the field keeps its position.
            positions = self._positions(record)
            scope.making = record
            scope.is_unset = lambda name: positions.get(name, -1) >= positions[field.name]
            field.default = scope.expect(declaration.value, types.assigned_type(field.type))
        elif types.holds_resources(field.type):
            # A resource is made when its capacity is first assigned.
            field.default = zero(types.assigned_type(field.type), field.span)
        if field.fold and declaration.fold:
            scope = Scope(self.context, t.Routine(f"{routine.title} fold", routine.span), "a fold")
            scope.blocks[0].update(old=field.fold.old, new=field.fold.new)
            field.fold.value = scope.expect(declaration.fold, field.fold.old.type)

    def _check_behavior(self, behavior: Behavior, written: s.Record) -> None:
        allowed = ("priority", "single", "renewed")
        given = clauses(written.clauses, allowed, "a behavior", self.context)
        behavior.single, behavior.renewed = "single" in given, "renewed" in given
        if behavior.single and behavior.renewed:
            message = "a behavior cannot be both `single` and `renewed`"
            help = (
                "keep one: attaching a `single` behavior again replaces it, and attaching a "
                "`renewed` one updates it"
            )
            raise input_error(Code.DUPLICATE, message, given["renewed"].span, help=help)
        if "priority" in given:
            scope = Scope(self.context, t.Routine(written.title, behavior.span))
            behavior.priority = scope.constant(given["priority"].values[0], INT)
