"""Defines the keys of a scenario's `[tune]` table."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from rulesim.language.value_readers import read_choice
from rulesim.scenario.schema import Duration, Section, Texts, read_count

LEAST_BUDGET = 20
NoiseName = Literal["poisson", "negative_binomial", "normal", "lognormal"]
NOISE_NAMES = list(get_args(NoiseName))


class TuneTable(Section):
    """A scenario's `[tune]` table."""

    vary: dict[str, Any] | list[str] = Field(
        default={}, description='The params to tune, each with a range, a list or "±40%".'
    )
    maximize: str | None = Field(default=None, description="The metric to maximize.")
    minimize: str | None = Field(default=None, description="The metric to minimize.")
    fit: str | None = Field(default=None, description="A file of observed data to fit.")
    noise: Annotated[
        NoiseName | None,
        BeforeValidator(lambda value: read_choice(value, NOISE_NAMES, "a noise")),
    ] = Field(default=None, description="The data's noise distribution, to fit by likelihood.")
    totals: Texts | None = Field(default=None, description="The metrics that are running totals.")
    until: Duration | None = Field(
        default=None, description="Fit the data up to this time, and test the forecast on the rest."
    )
    budget: Annotated[int, BeforeValidator(read_count)] = Field(
        default=20_000, ge=LEAST_BUDGET, description="The maximum number of runs."
    )
