"""Defines the keys of a scenario's `[tune]` table."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rulesim.language.value_readers import read_choice
from rulesim.scenario.schema import Duration, Section, Texts, read_count

LEAST_BUDGET = 20
NOISE_NAMES = ["poisson", "negative_binomial", "normal", "lognormal"]


class TuneTable(Section):
    """A scenario's `[tune]` table."""

    vary: dict[str, Any] | list[str] = Field(
        default={}, description='For each param: a range, a list, or "±40%".'
    )
    maximize: str | None = Field(default=None, description="A metric to make large.")
    minimize: str | None = Field(default=None, description="A metric to make small.")
    fit: str | None = Field(default=None, description="A table of observed series.")
    noise: Annotated[
        Literal["poisson", "negative_binomial", "normal", "lognormal"] | None,
        BeforeValidator(lambda value: read_choice(value, NOISE_NAMES, "a noise")),
    ] = Field(default=None, description="How the data scatters, for a fit by likelihood.")
    totals: Texts | None = Field(default=None, description="The metrics that are running totals.")
    until: Duration | None = Field(default=None, description="The last time that is fitted.")
    budget: Annotated[int, BeforeValidator(read_count)] = Field(
        default=20_000, ge=LEAST_BUDGET, description="The most runs."
    )
