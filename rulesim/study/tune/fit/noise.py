"""The distributions of `--noise`: how an observation scatters about the value in a run.

Each has a *scale*, which the fit estimates: the standard deviation of `normal`, that of the
logarithm for `lognormal`, and for `negative_binomial` the coefficient of variation that it adds to
Poisson noise. Arrays have a column for each observation.

The emulator treats a run's values as normal after a *link*, which is about their logarithm.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from rulesim.runtime.blocks import Floats

# A run that gives 0 counts as giving this much, so that a count seen there is not impossible.
_LEAST_MEAN = 1e-6
# NumPy's Poisson draws need a mean below this.
_LARGEST_MEAN = 1e18


class Noise(ABC):
    """A distribution of observations. `sizes` has the largest value in each one's series."""

    name: str
    # The least and the greatest scale. Those of `normal` are shares of the series' size.
    scale_range: tuple[float, float] | None = None
    # The scale of a sum of n like observations is that of one, times n to this power.
    summing_power = -0.5

    def __init__(self, sizes: Floats) -> None:
        self.sizes = sizes

    @staticmethod
    def objection(value: float) -> str:
        """Return why this value could never be observed, or ""."""
        return ""

    @staticmethod
    def dispersion(scales: Floats) -> Floats:
        """Return a scale as it is reported: as the last argument of the built-in distribution."""
        return scales

    def measured(self, values: Floats) -> Floats:
        """Return values on the scale on which the noise is added."""
        return values

    @abstractmethod
    def log_density(
        self, seen: Floats, means: Floats, scales: Floats, extra: Floats | None = None
    ) -> Floats:
        """Return the log density of each observation. `seen` and `means` are as `measured` gives.

        `extra` is the variance of the run's own value about its mean.
        """

    @abstractmethod
    def variance(self, means: Floats, scales: Floats, extra: Floats | float = 0) -> Floats:
        """Return the variance of each observation, as it is `measured`."""

    @abstractmethod
    def draw(self, random: np.random.Generator, values: Floats, scales: Floats) -> Floats:
        """Return an observation of each of a run's values."""

    @abstractmethod
    def offsets(self, values: Floats) -> Floats:
        """Return what the link adds to each column of these values before taking the logarithm."""

    def linked(self, values: Floats, offsets: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(values + offsets, offsets / 2)))

    def unlinked(self, linked: Floats, offsets: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(linked, 300)) - offsets)

    def moments(
        self, linked: Floats, variance: Floats, offsets: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the mean, its slope and the variance, of a value whose link is normal."""
        shifted = np.exp(np.minimum(linked + variance / 2, 150))
        return shifted - offsets, shifted, shifted * shifted * np.expm1(np.minimum(variance, 50))


class NegativeBinomial(Noise):
    """Counts whose variance is `mean + mean² / k`."""

    name = "negative_binomial"
    scale_range: tuple[float, float] | None = 1e-4, 5.0
    # The link's inverse would give means below 0. They are bent up, over about this distance.
    _BEND = 0.03

    @staticmethod
    def objection(value: float) -> str:
        return (
            ""
            if value >= 0 and value.is_integer()
            else "is not a count (a whole number, 0 or more)"
        )

    @staticmethod
    def dispersion(scales: Floats) -> Floats:
        return np.asarray(1 / scales**2)

    def measured(self, values: Floats) -> Floats:
        return np.maximum(values, 0)

    def log_density(
        self, seen: Floats, means: Floats, scales: Floats, extra: Floats | None = None
    ) -> Floats:
        means = np.maximum(means, _LEAST_MEAN)
        if extra is None and not self.scale_range:
            return np.asarray(seen * np.log(means) - means - special.gammaln(seen + 1))
        excess = scales**2 if extra is None else scales**2 + (1 + scales**2) * extra / means**2
        k = 1 / np.maximum(excess, 1e-9)
        ways = special.gammaln(seen + k) - special.gammaln(k) - special.gammaln(seen + 1)
        return np.asarray(ways - k * np.log1p(means / k) - seen * np.log1p(k / means))

    def variance(self, means: Floats, scales: Floats, extra: Floats | float = 0) -> Floats:
        return np.asarray(np.maximum(means, _LEAST_MEAN) + extra + scales**2 * (means**2 + extra))

    def draw(self, random: np.random.Generator, values: Floats, scales: Floats) -> Floats:
        if self.scale_range:
            values = values * random.gamma(1 / scales**2, scales**2)
        return random.poisson(np.clip(values, 0, _LARGEST_MEAN)).astype(float)

    def offsets(self, values: Floats) -> Floats:
        return np.ones(values.shape[1])

    def moments(
        self, linked: Floats, variance: Floats, offsets: Floats
    ) -> tuple[Floats, Floats, Floats]:
        means, slopes, extra = super().moments(linked, variance, offsets)
        root = np.sqrt(means * means + self._BEND**2)
        bent = (means + root) / 2
        return bent, slopes * bent / root, extra


class Poisson(NegativeBinomial):
    """Counts whose variance is their mean."""

    name, scale_range = "poisson", None


class Normal(Noise):
    """Measurements whose errors are of one size, whatever the value."""

    name, scale_range, summing_power = "normal", (1e-6, 3.0), 0.5

    def log_density(
        self, seen: Floats, means: Floats, scales: Floats, extra: Floats | None = None
    ) -> Floats:
        variance = self.variance(means, scales, 0 if extra is None else extra)
        return np.asarray(-((seen - means) ** 2 / variance + np.log(2 * np.pi * variance)) / 2)

    def variance(self, means: Floats, scales: Floats, extra: Floats | float = 0) -> Floats:
        return np.asarray(scales**2 + extra)

    def draw(self, random: np.random.Generator, values: Floats, scales: Floats) -> Floats:
        return random.normal(values, scales)

    def offsets(self, values: Floats) -> Floats:
        # Values that can be negative get a link that is nearly linear.
        return np.asarray(self.sizes / 2 - 20 * np.minimum(np.nanmin(values, axis=0), 0))


class Lognormal(Normal):
    """Measurements whose errors are a share of the value, which is their median."""

    name, scale_range, summing_power = "lognormal", (1e-6, 5.0), -0.5

    @staticmethod
    def objection(value: float) -> str:
        return "" if value > 0 else "is not positive, so it has no logarithm"

    def measured(self, values: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(values, 1e-30 * self.sizes)))

    def log_density(
        self, seen: Floats, means: Floats, scales: Floats, extra: Floats | None = None
    ) -> Floats:
        return super().log_density(seen, means, scales, extra) - seen

    def draw(self, random: np.random.Generator, values: Floats, scales: Floats) -> Floats:
        return np.asarray(values * random.lognormal(0, scales))

    def offsets(self, values: Floats) -> Floats:
        return np.zeros(values.shape[1])

    def linked(self, values: Floats, offsets: Floats) -> Floats:
        return self.measured(values)

    def moments(
        self, linked: Floats, variance: Floats, offsets: Floats
    ) -> tuple[Floats, Floats, Floats]:
        return linked, np.ones_like(linked), variance


NOISES: dict[str, type[Noise]] = {
    each.name: each for each in (Poisson, NegativeBinomial, Normal, Lognormal)
}
