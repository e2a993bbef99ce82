"""Defines the keys of a scenario's `[diff]` table."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from rulesim.language.value_readers import shown
from rulesim.scenario.schema import Section, Texts, read_count
from rulesim.scenario.seed_limit import MOST_SEEDS_ASKED

Seeds = int | Literal["auto"]


def read_seeds(value: Any) -> Seeds:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    try:
        return read_count(value)
    except ValueError:
        wanted = f'"auto", or a whole number from 1 to {MOST_SEEDS_ASKED:,}'
        raise ValueError(f"expected {wanted}, not {shown(value)}") from None


def _read_across(value: Any) -> Any:
    texts = value if isinstance(value, list) else [value]
    if isinstance(value, dict) or all(isinstance(each, str) for each in texts):
        return value
    raise ValueError(f'expected "NAME=VALUES", a list of those, or a table, not {shown(value)}')


class DiffTable(Section):
    """A scenario's `[diff]` table."""

    seeds: Annotated[
        Seeds,
        BeforeValidator(read_seeds),
        WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "auto"}]}),
    ] = Field(
        default="auto",
        description='How many seeds to run. "auto" adds seeds until every verdict is decided.',
    )
    max_seeds: Annotated[int | None, BeforeValidator(read_count)] = Field(
        default=None,
        description='The most seeds that "auto" runs. By default, about two minutes of work.',
    )
    metrics: Texts = Field(
        default=[], description="The metrics that are always shown, and need a verdict."
    )
    margins: dict[str, Any] = Field(
        default={},
        description='For each metric, the largest change that does not matter: 1, or "5%".',
    )
    across: Annotated[Any, BeforeValidator(_read_across)] = Field(
        default=[], description='Repeat the diff at each of these values: "skill=0,32,256".'
    )
    fail_on: Texts = Field(
        default=[],
        description='The verdicts that make the diff exit with 1, such as "leaks:higher".',
    )
