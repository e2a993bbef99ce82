"""The report of `sweep`."""

from itertools import islice
from typing import Any

import numpy as np

from rulesim.diagnostics import counted
from rulesim.report.pages.figures import (
    Figure,
    Heat,
    Interval,
    Intervals,
    Lines,
    Page,
    Section,
    Series,
    Sheet,
)
from rulesim.report.run_page import settings_section
from rulesim.report.sweep import words
from rulesim.runtime.blocks import Floats
from rulesim.runtime.values import text_of
from rulesim.study.sweep.plan import Swept

_MOST_ROWS, _MOST_POINTS, _MOST_ACROSS = 500, 1000, 60
_MOST_CHARTS = 24


def sweep_page(swept: Swept) -> Page:
    design, means = swept.design, swept.means
    rows = [
        [*map(text_of, point.values()), *map(words.estimate_text, mean.tolist(), half.tolist())]
        for point, mean, half in islice(
            zip(design, means.mean, means.half, strict=True), _MOST_ROWS
        )
    ]
    headings = [*design.values, *swept.labels]
    left_out = f"{counted(len(design) - len(rows), 'more point')} are in `--out` and `--json`."
    failures = [[words.point_text(f.point), str(f.seed), f.error] for f in swept.failures]
    sections = [
        Section("What matters", figures=_influences(swept)),
        Section("Charts", figures=_charts(swept)),
        Section(
            "Means",
            "with 95% intervals",
            sheet=Sheet(headings, rows, range(len(headings)), is_folded=len(rows) > 30),
            notes=[*words.gap_sentences(swept), *[left_out] * (len(rows) < len(design))],
        ),
        Section(
            "Runs that failed",
            sheet=Sheet(["point", "seed", "why"], failures, (1,)) if failures else None,
        ),
        settings_section(swept.scenario, list(design.values)),
    ]
    title = f"{swept.scenario.name} by {', '.join(design.values)}"
    return Page(title, words.sweep_title(swept), _findings(swept), sections)


def _findings(swept: Swept) -> list[tuple[str, str]]:
    found = [(f"{counted(swept.failed, 'run')} failed.", "")] if swept.failed else []
    if swept.finding:
        first, *others = words.goal_sentences(swept)
        return [(first, " ".join(others)), *found]
    for column in swept.liveliest(4):
        means = swept.means.mean[:, column]
        least, most = (
            f"{words.estimate_text(means[row], swept.means.half[row, column])} at "
            + words.point_text(next(islice(swept.design, row, None)), 4)
            for row in (int(np.nanargmin(means)), int(np.nanargmax(means)))
        )
        found.append((swept.labels[column], f"runs from {least} to {most}."))
    return found


def _influences(swept: Swept) -> list[Figure]:
    return [
        Intervals(
            label,
            "share of the variance, by itself",
            [
                Interval(
                    i.param,
                    100 * i.share,
                    0,
                    100 * i.share,
                    words.influence_text(i),
                    i.effect != "unclear",
                )
                for i in ranked
            ],
        )
        for label, ranked in swept.influences.items()
        if ranked
    ]


def _axis(values: list[Any]) -> tuple[Floats, list[str]]:
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return np.array(values, float), []
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(map(text_of, values)))}
    return np.array([ranks[text_of(value)] for value in values], float), list(ranks)


def _charts(swept: Swept) -> list[Figure]:
    """A line for one param, and a heat map for two. Otherwise, each metric against each param."""
    design, means, figures = swept.design, swept.means, list[Figure]()
    for column in swept.liveliest(_MOST_CHARTS) or range(len(swept.labels)):
        label, mean = swept.labels[column], means.mean[:, column]
        if swept.varied_in_a_grid == 2:
            (down, rows), (across, heads) = design.values.items()
            kept = [words.evenly(len(values), _MOST_ACROSS) for values in (rows, heads)]
            names = [
                [text_of(v[rank]) for rank in ranks]
                for v, ranks in zip((rows, heads), kept, strict=True)
            ]
            grid = mean.reshape(len(rows), len(heads))[np.ix_(*kept)]
            figures.append(Heat(label, across, down, names[1], names[0], grid))
            continue
        for name in design.values:
            x, x_names = _axis([point[name] for point in design])
            order = np.argsort(x, kind="stable")[words.evenly(len(x), _MOST_POINTS)]
            series = Series("", x[order], mean[order], has_line=False, has_marks=True)
            if len(design.values) == 1:
                series.has_line, series.has_marks = True, len(x) <= 40
                series.band = means.low[order, column], means.high[order, column]
            level = swept.finding.goal.target if swept.finding else None
            figures.append(Lines(label, name, [series], level, x_names))
    return figures[:_MOST_CHARTS]
