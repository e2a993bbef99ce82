"""Reads the values that a `[[spawn]]` gives to fields and behaviors, as the model's types.

A field may name an entity that is spawned further down the scenario. So each `[[spawn]]` is first
kept as a `Draft`, whose values are still `Entry` objects: TOML values with their places. Once all
the names are known, `DraftReader` reads them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

from rulesim.diagnostics import Code, Diagnostic, InputError, closest, unknown
from rulesim.files import DOCUMENT_SUFFIXES, format_of
from rulesim.language.dates import dates_as_times
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import zero_value
from rulesim.language.ir.types import Behavior, Entity, Record
from rulesim.language.value_readers import OTHERS, EntityReader, partial_base, read_value, shown
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.population.spawning import Behaviors, Spawn
from rulesim.scenario.schema import SimConfig
from rulesim.tabular.data_files import is_data
from rulesim.tabular.fields import WHOLE

R = TypeVar("R", bound=Record)


@dataclass
class Draft:
    """A `[[spawn]]` whose fields and behaviors are not yet read into its `spawn`."""

    spawn: Spawn
    fields: dict[str, Entry]
    behaviors: list[Entry]


@dataclass(eq=False)
class Birth:
    """A named entity's kind, and when it is spawned, in seconds. A table's rows share these."""

    kind: Entity
    at: Fraction


def with_part(whole: Entry | None, part: str, value: Entry) -> Entry:
    """Return an entry for a value with one part replaced, such as the `x` of a vec.

    `whole` is the value so far, if there is one: a table of parts, a vec as a list, or one value
    for all the parts.
    """
    parts = {}
    if whole and isinstance(whole.value, dict):
        parts = whole.value
    elif whole and isinstance(whole.value, list):
        parts = dict(zip("xy", whole.value, strict=False))
    elif whole:
        parts = {OTHERS: whole}
    return Entry(parts | {part: value}, value.span, value.key_span)


class DraftReader:
    """Reads drafts' values, and gathers errors in `errors` so that all can be reported.

    Some methods take `suggests`. If it is false, a message for an unknown entity suggests no other
    name, which spares a search of all the names.
    """

    def __init__(self, model: CheckedModel, config: SimConfig) -> None:
        self.model, self.params = model, config.param_values
        self.errors: list[Diagnostic] = []
        # The entities that have a name so far.
        self.named: dict[str, Birth] = {}
        # Whether some value was completed from a default, which may depend on the params.
        self.follows_params = False

    @contextmanager
    def recovering(self, at: Entry, subject: str = "") -> Iterator[None]:
        """Note an error that the block raises, and go on after the block.

        A `ValueError` has no place of its own, so it is placed `at` this entry, as one in
        `subject`.
        """
        try:
            yield
        except InputError as error:
            self.errors += error.diagnostics
        except ValueError as error:
            in_table = is_data(at.span.source)
            has_rows = in_table and format_of(at.span.source.path) not in DOCUMENT_SUFFIXES
            where = f" in row {at.span.row}" if has_rows else ""
            code = Code.TABLE if in_table else Code.SETTING
            self.errors.append(Diagnostic(code, f"`{subject}`{where}: {error}", at.span))

    def record(self, name: Entry, category: type[R], noun: str) -> R:
        """Return the kind or behavior that an entry names, or raise `InputError`.

        `category` is `Entity` or `Behavior`, and `noun` is what the message calls it.
        """
        known = {
            type_name: type
            for type_name, type in self.model.types.items()
            if isinstance(type, category)
            and (not isinstance(type, Entity) or (type.is_kind and not type.is_cell))
        }
        if not isinstance(name.value, str) or name.value not in known:
            text = str(name.plain)
            message, among = f"there is no {noun} named `{text}`", f"the {noun}s are"
            raise InputError(unknown(Code.SETTING, message, text, name.span, known, among))
        return known[name.value]

    def spawn(self, draft: Draft) -> Spawn:
        """Read a draft's fields and behaviors into its spawn, and return that."""
        spawn = draft.spawn
        spawn.fields = self.fields(spawn.kind, draft.fields, spawn.at)
        spawn.behaviors = self.behaviors(draft.behaviors, spawn.kind, spawn.at)
        return spawn

    def behaviors(
        self, entries: list[Entry], kind: Entity, at: Fraction, suggests: bool = True
    ) -> Behaviors:
        """Read the behaviors for an entity of `kind` that is spawned at the time `at`."""
        behaviors = []
        for entry in entries:
            with self.recovering(entry):
                behaviors.append(self._behavior(entry, kind, at, suggests))
        return behaviors

    def _behavior(
        self, entry: Entry, kind: Entity, at: Fraction, suggests: bool
    ) -> tuple[Behavior, dict[str, Any]]:
        """Read a behavior's name, or a table with its `name` and its fields."""
        given = dict(entry.value) if isinstance(entry.value, dict) else {"name": entry}
        if "name" not in given:
            message, help = "this behavior has no `name`", 'add `name = "…"`'
            raise InputError(Diagnostic(Code.SETTING, message, entry.span, help=help))
        behavior = self.record(given.pop("name"), Behavior, "behavior")
        if not behavior.fits(kind):
            message = f"`{behavior}` is for `{behavior.host}`, so it cannot be attached to `{kind}`"
            raise InputError(Diagnostic(Code.SETTING, message, entry.span))
        return behavior, self.fields(behavior, given, at, suggests)

    def entities(self, at: Fraction, suggests: bool = True) -> EntityReader:
        """Return a function that checks that a name is of an entity spawned by the time `at`."""

        def entity(expected: Entity, name: Any) -> str:
            text = str(name)
            if text not in self.named:
                guess = suggests and closest(text, self.named)
                raise ValueError(
                    f"no entity is named {shown(text)}"
                    + (f"; did you mean `{guess}`?" if guess else "")
                )
            other = self.named[text]
            if not other.kind.is_a(expected):
                raise ValueError(
                    f"expected {types.described(expected)}, but `{text}` is "
                    f"{types.described(other.kind)}"
                )
            if other.at > at:
                raise ValueError(f"`{text}` has not been spawned yet at this time")
            return text

        return entity

    def with_setting(
        self, field: types.Field | None, given: Entry | None, part: str, value: Entry
    ) -> Entry:
        """Return what a spawn gives a field, after a setting has replaced it or one of its parts.

        If the spawn does not give a vec, its other parts come from the field's default. Where that
        is not known before the run they stay missing, which is reported when the field is read.
        """
        if part == WHOLE:
            return value
        if given is None and field and isinstance(field.type, types.Struct):
            if field.default is None:
                given = entry_at(zero_value(field.type), value.span)
            else:
                with suppress(InputError):
                    given = entry_at(evaluate(field.default, self.params), value.span)
                    self.follows_params = True
        return with_part(given, part, value)

    def value(self, field: types.Field, given: Any, entity: EntityReader) -> Any:
        """Read a plain value for a field, or raise `ValueError`.

        Items that are left out of a value for each of an enum's values come from the field's
        default.
        """
        given = dates_as_times(field.type, given, self.model.start)
        base = partial_base(field, given, self.params)
        self.follows_params |= base is not None
        return read_value(field.type, given, entity, base)

    def fields(
        self, record: Record, given: dict[str, Entry], at: Fraction, suggests: bool = True
    ) -> dict[str, Any]:
        """Read the values for a kind's or a behavior's fields, and leave out any that are wrong."""
        values, entity = {}, self.entities(at, suggests)
        settable = {name: each for name, each in record.fields.items() if not each.computed}
        for name, entry in given.items():
            with self.recovering(entry, name):
                if name not in settable:
                    message = f"`{record}` has no field named `{name}`"
                    span, among = entry.key_span, f"`{record}` has these fields"
                    raise InputError(unknown(Code.SETTING, message, name, span, settable, among))
                values[name] = self.value(settable[name], entry.plain, entity)
        return values
