"""Which params matter to a metric, from the means at a sample of points.

The means are fitted by a sum of one curve for each param: a cubic in its rank, or a level for each
of its values. A param's share is the variance that the fit loses without it, less what chance alone
would give. So a U-shaped effect counts, which a correlation would miss.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from rulesim.runtime.blocks import Floats
from rulesim.study.statistics import ALPHA

_DEGREE = 3
_LEAST_POINTS_A_TERM = 3
# A curve that turns back by less than this share of its height counts as going one way.
_WOBBLE = 0.2


@dataclass
class Influence:
    param: str
    share: float
    p: float
    # `raises`, `lowers`, `both ways`, `differs` for what is not a number, or `unclear`.
    effect: str


def _is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _terms(values: list[Any], degree: int) -> Floats:
    if not _is_numeric(values):
        _, levels = np.unique(list(map(str, values)), return_inverse=True)
        return np.eye(levels.max() + 1)[levels, 1:]
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (2 * counts.cumsum() - counts)[levels] / len(values) - 1
    return np.vander(ranks, min(degree, len(set(values)) - 1) + 1, increasing=True)[:, 1:]


def _fit(terms: list[Floats], means: Floats) -> tuple[Floats, float]:
    matrix = np.hstack([*terms, np.ones((len(means), 1))])
    weights = np.linalg.lstsq(matrix, means)[0]
    return weights, float(((means - matrix @ weights) ** 2).sum())


def _direction(values: list[Any], curve: Floats) -> str:
    if not _is_numeric(values):
        return "differs"
    steps = np.diff(curve[np.argsort(values)])
    up, down = steps[steps > 0].sum(), -steps[steps < 0].sum()
    return "raises" if down <= _WOBBLE * up else "lowers" if up <= _WOBBLE * down else "both ways"


def influences(params: dict[str, list[Any]], means: Floats) -> list[Influence]:
    """The largest first. Empty where the metric never changes, or the points are too few."""
    known = np.flatnonzero(np.isfinite(means))
    if len(known) < 3 or not np.ptp(means[known]):
        return []
    params = {name: [values[rank] for rank in known] for name, values in params.items()}
    means = means[known] / np.abs(means[known]).max()
    degree = min(max(len(means) // (_LEAST_POINTS_A_TERM * len(params)), 1), _DEGREE)
    terms = {name: _terms(values, degree) for name, values in params.items()}
    freedom = len(means) - 1 - sum(each.shape[1] for each in terms.values())
    if freedom < 1:
        return []
    weights, left = _fit(list(terms.values()), means)
    total = float(((means - means.mean()) ** 2).sum())
    noise, found, at = max(left / freedom, 1e-20 * total), [], 0
    for name, own in terms.items():
        size = own.shape[1]
        lost = max(_fit([each for each in terms.values() if each is not own], means)[1] - left, 0)
        p = float(fdtrc(size, freedom, lost / size / noise)) if size else 1.0
        curve, at = own @ weights[at : at + size], at + size
        effect = _direction(params[name], curve) if p * len(params) <= ALPHA else "unclear"
        found.append(Influence(name, max(lost - size * noise, 0) / total, p, effect))
    return sorted(found, key=lambda each: -each.share)
