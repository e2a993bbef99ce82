"""Defines the pydantic schemas of a scenario, and turns their errors into diagnostics.

Each model gets a subclass of `SimConfig`, whose `params` has a field for each of its params.
"""

import math
from collections.abc import Callable
from datetime import datetime
from fractions import Fraction
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    create_model,
)

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Code, Diagnostic, InputError, unknown
from rulesim.language.dates import date_text, dates_as_times, read_date
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import in_range, range_text
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.nodes import Global
from rulesim.language.ir.parts import sort_of
from rulesim.language.value_readers import read_choice, read_int, read_time, read_value, shown
from rulesim.scenario.entries import Entry
from rulesim.scenario.seed_limit import MOST_SEEDS_ASKED

M = TypeVar("M", bound=BaseModel)

DEFAULT_TICKS = 100
MAX_TICKS = 1_000_000_000
MAX_SEED = 2**62
PRECISIONS = ["single", "double"]


def _read_time(value: Any, info: ValidationInfo) -> Fraction:
    """Read a duration, or a date as the time since `start`, which the context or the table has."""
    start = (info.context or info.data or {}).get("start")
    return read_time(value, start)


Moment = Annotated[
    datetime,
    PlainValidator(lambda value: read_date(value)),
    PlainSerializer(date_text, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["2026-01-31"]}),
]
Duration = Annotated[
    Fraction,
    PlainValidator(_read_time),
    PlainSerializer(lambda seconds: f"{seconds}s", return_type=str),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "1/60s"]}),
]
Whole = Annotated[int, BeforeValidator(read_int)]
# A list of texts, for which one text alone may stand.
Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def read_count(value: Any) -> int:
    if not 1 <= (count := read_int(value)) <= MOST_SEEDS_ASKED:
        raise ValueError(f"expected a number from 1 to {MOST_SEEDS_ASKED:,}, not {shown(value)}")
    return count


class Section(BaseModel):
    """The base of every table in a scenario. It is frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), defer_build=True
    )


class Limits(Section):
    """The limits at which a run or a sweep is stopped."""

    entities: Whole = Field(
        default=10_000_000,
        ge=1,
        le=1_000_000_000,
        description="The maximum number of entities of one kind, or of behaviors of one type.",
    )
    cells: Whole = Field(
        default=100_000_000,
        ge=1,
        le=500_000_000,
        description="The maximum number of cells in a grid.",
    )
    loop_turns: Whole = Field(
        default=20_000_000,
        ge=1,
        description="The maximum number of loop iterations in one entity's turn.",
    )
    event_chain: Whole = Field(
        default=10_000,
        ge=1,
        le=10**12,
        description="The maximum length of a chain of events in which each sends the next.",
    )
    waiting_events: Whole = Field(
        default=10_000_000,
        ge=1,
        le=1_000_000_000,
        description="The maximum number of pending events of one type.",
    )
    waiting_processes: Whole = Field(
        default=10_000_000,
        ge=1,
        le=1_000_000_000,
        description="The maximum number of waiting processes.",
    )
    list_items: Whole = Field(
        default=10_000_000,
        ge=1,
        le=1_000_000_000,
        description="The maximum number of items in one list.",
    )
    playout_ticks: Whole = Field(
        default=100_000,
        ge=1,
        le=10**12,
        description="The maximum number of ticks in one playout of a player.",
    )
    recorded_values: Whole = Field(
        default=50_000_000,
        ge=1,
        description="The maximum number of values that one run records: ticks times metrics.",
    )
    memory_mb: Whole = Field(
        default=4096,
        ge=1,
        description="The maximum memory for one world and its recorded values, in MB.",
    )
    sweep_runs: Whole = Field(
        default=1_000_000, ge=1, description="The maximum number of runs in a sweep."
    )


class SimConfig(Section):
    """The settings of a run. `config_class` gives `params` the fields of one model."""

    seed: Whole = Field(default=1, ge=0, le=MAX_SEED, description="The first seed.")
    start: Moment | None = Field(default=None, description="The date at tick 0.")
    dt: Duration = Field(default=Fraction(1), description="The time that one tick takes.")
    ticks: Whole | None = Field(
        default=None, ge=0, le=MAX_TICKS, description="How many ticks to run."
    )
    duration: Duration | None = Field(
        default=None, description="How long to run, in place of `ticks`."
    )
    record_every: Duration | None = Field(
        default=None, description="How often metrics are recorded."
    )
    warm_up: Duration | None = Field(
        default=None,
        description="Pooled metrics, `mean`, `min` and `max` ignore everything before this time.",
    )
    plan_until: Duration | None = Field(
        default=None,
        description="The end time that players plan for, if it is later than the end of the run.",
    )
    precision: Annotated[
        Literal["single", "double"],
        BeforeValidator(lambda value: read_choice(value, PRECISIONS, "a precision")),
    ] = Field(default="double", description="Whether float fields are stored in 32 or 64 bits.")
    limits: Limits = Field(default_factory=Limits)
    params: Any = None
    # By their names as params: the cells of tables that are set, and those whose formulas follow.
    _cells: dict[str, Any] = PrivateAttr(default={})
    _followed: dict[str, Any] = PrivateAttr(default={})

    def tick_at(self, seconds: Fraction) -> int:
        """Return the first tick that reaches this time."""
        return math.ceil(seconds / self.dt)

    @property
    def last_tick(self) -> int:
        if self.duration is not None:
            return self.tick_at(self.duration)
        return DEFAULT_TICKS if self.ticks is None else self.ticks

    @property
    def game_end(self) -> Fraction:
        """The time with which a player's playouts end."""
        return max(self.end, self.plan_until or Fraction(0))

    @property
    def end(self) -> Fraction:
        """The time at which the run ends. A `duration` may end within the last tick."""
        return self.last_tick * self.dt if self.duration is None else self.duration

    def scheduled_tick(self, seconds: Fraction) -> int:
        """Return the tick for a spawn or change. One after the end falls beyond the last tick."""
        tick = self.tick_at(seconds)
        return max(tick, self.last_tick + 1) if seconds > self.end else tick

    @property
    def param_values(self) -> dict[str, Any]:
        """The value of each param, and of each table cell that is set or follows one, by name."""
        fields = type(self.params).model_fields
        own = {str(field.alias): getattr(self.params, name) for name, field in fields.items()}
        return own | self._cells | self._followed

    @property
    def set_cells(self) -> dict[str, Any]:
        """The value of each table cell that has a setting of its own."""
        return self._cells

    def with_cells(self, cells: dict[str, Any], followed: dict[str, Any]) -> "SimConfig":
        """Return a copy with just these cells. `set_cells.py` computes those that follow."""
        copy = self.model_copy()
        copy._cells, copy._followed = cells, followed
        return copy


class ChangeTable(Section):
    """A `[[change]]`: settings that take effect during the run."""

    at: Duration
    params: dict[str, Any]


class SweepTable(Section):
    """A scenario's `[sweep]` table."""

    vary: dict[str, Any] | list[str] = Field(
        default={}, description="A list or a range of values for each param."
    )
    points: str | None = Field(default=None, description="A CSV table with a row for each point.")
    sample: Whole | None = Field(
        default=None, ge=1, description="How many points to sample at random."
    )
    sobol: Whole | None = Field(
        default=None, ge=1, description="The number of base points for Sobol indices."
    )
    goal: str | None = Field(
        default=None, description="A goal to search for, written METRIC=NUMBER."
    )
    seeds: Whole | None = Field(
        default=None, ge=1, description="How many seeds to run at each point."
    )
    metrics: Texts = Field(default=[], description="Report only these metrics.")


def read_param(param: Global, value: Any, base: Any = None) -> Any:
    """Read a param's value, or raise `ValueError`. Parts that are left out come from `base`."""
    return in_param_range(param, read_value(param.type, value, base=base or param.default), value)


def _read_dated_param(param: Global, start: datetime | None, value: Any) -> Any:
    return read_param(param, dates_as_times(param.type, value, start))


def in_param_range(param: Global, read: Any, value: Any) -> Any:
    """Return `read` if it is in the param's range. `value` is how it was written."""
    if not in_range(read, param.low, param.high):
        raise ValueError(
            f"expected a value in {range_text(param.low, param.high)}, not {shown(value)}"
        )
    return read


def _annotation(type: types.Type) -> Any:
    """Return the Python type that holds a value of the rules."""
    if isinstance(type, types.Optional):
        return _annotation(type.inner) | None
    if isinstance(type, types.Enum):
        return str if isinstance(type, Table) else Literal[tuple(type.values)]
    if isinstance(type, types.PerEnum):
        return dict[_annotation(type.enum), _annotation(type.item)]  # type: ignore[misc]
    if isinstance(type, types.ListOf):
        return list[_annotation(type.item)]  # type: ignore[misc]
    if isinstance(type, types.Struct):
        return tuple[*map(_annotation, type.members.values())]  # type: ignore[misc]
    if type is types.DICE:
        return str
    return {"bool": bool, "int": int, "float": float}[sort_of(type)]


_CONFIG_CLASSES = AttachedCache[CheckedModel, None, type[SimConfig]]()


def config_class(model: CheckedModel) -> type[SimConfig]:
    """Return the subclass of `SimConfig` that has this model's params."""
    return _CONFIG_CLASSES.get(model, None, lambda: _config_class(model))


def _config_class(model: CheckedModel) -> type[SimConfig]:
    fields: dict[str, Any] = {}
    for rank, param in enumerate(model.params.values()):
        bounds: dict[str, Any] = {"minimum": param.low, "maximum": param.high}
        details = Field(
            param.default,
            alias=param.name,
            description=param.doc or None,
            json_schema_extra={key: end for key, end in bounds.items() if end is not None},
        )
        # A param may be called `copy`, or `_x`, which pydantic would not take as a field's name.
        is_free = (
            param.name[0].isalpha()
            and not hasattr(BaseModel, param.name)
            and not param.name.startswith(("model_", "param_"))
        )
        reader = BeforeValidator(partial(_read_dated_param, param, model.start))
        fields[param.name if is_free else f"param_{rank}"] = (
            Annotated[_annotation(param.type), reader],
            details,
        )
    params = create_model("Params", __base__=Section, **fields)
    return create_model(
        "SimConfig", __base__=SimConfig, params=(params, Field(default_factory=params))
    )


_EXPECTED = {
    "string_type": "text in quotes",
    "string_too_short": "some text",
    "dict_type": "a table",
    "model_type": "a table",
    "list_type": "a list in square brackets",
}


def validate(
    schema: type[M],
    entry: Entry,
    misplaced: Callable[[str], str] = lambda key: "",
    other_keys: tuple[str, ...] = (),
    start: datetime | None = None,
) -> M:
    """Return a table of a scenario as its pydantic model, or raise all its errors.

    `misplaced` gives the advice for an unknown key. `other_keys` are allowed, and left for the
    caller to read. Dates count from `start`.
    """
    given = entry.plain
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if key not in other_keys}
    try:
        return schema.model_validate(given, context={"start": start} if start else None)
    except ValidationError as failure:
        failures = failure.errors()
    errors = []
    for error in failures:
        location, details = error["loc"], error.get("ctx", {})
        at = entry.at(location)
        key = next((part for part in reversed(location) if isinstance(part, str)), "")
        if error["type"] == "extra_forbidden":
            errors.append(_unknown_key(schema, location[:-1], key, at, other_keys))
            errors[-1].help = misplaced(key) or errors[-1].help
            continue
        if error["type"] == "missing":
            cause = "this key is required"
        elif "error" in details:
            cause = str(details["error"])
        elif "ge" in details or "le" in details:
            bound = (
                f"at least {details['ge']:,}" if "ge" in details else f"at most {details['le']:,}"
            )
            cause = f"expected {bound}, not {shown(error['input'])}"
        else:
            cause = (
                f"expected {_EXPECTED.get(error['type'], 'another value')}, not "
                f"{shown(error['input'])}"
            )
        errors.append(Diagnostic(Code.SETTING, f"`{key}`: {cause}" if key else cause, at.span))
    raise InputError(*errors)


def _unknown_key(
    schema: Any, table: tuple[Any, ...], key: str, at: Entry, other_keys: tuple[str, ...]
) -> Diagnostic:
    for part in table:
        schema = schema.model_fields[part].annotation
    known = [field.alias or name for name, field in schema.model_fields.items()]
    known += () if table else other_keys
    noun = "param" if table == ("params",) else "key"
    message = f"there is no {noun} named `{key}`"
    return unknown(Code.SETTING, message, key, at.key_span, known, f"the {noun}s are")
