"""Builds the part of `tune`'s report that describes a fit: sentences, charts and the forecast."""

import math

import numpy as np

from rulesim.diagnostics import counted
from rulesim.report.document import Column, Figures, Section, Table
from rulesim.report.figures import Figure, LineChart, Series, TimeAxis, band_caption, over_runs
from rulesim.report.formatting import in_unit, name_list, number, number_cell, size_of
from rulesim.report.sweep.words import date_cell
from rulesim.runtime.blocks import Floats, Ints
from rulesim.runtime.results import unit_of
from rulesim.runtime.values import text_of
from rulesim.study.tune.fit.result import Fit, Forecast
from rulesim.study.tune.fit.series import family_of
from rulesim.study.tune.spec import MOST_SAMPLED, Plan

# With more series than this, only the least and the largest error of a fit are named.
_MOST_ERRORS = 6
_MOST_MARKS, _MOST_SERIES = 400, 60
_DISPERSIONS = {
    "negative_binomial": "dispersion k",
    "normal": "standard deviation",
    "lognormal": "standard deviation of the logarithm",
}
# A negative binomial with a larger k than this is as good as Poisson.
_LIKE_POISSON = 1e6


def fit_sentences(plan: Plan, fit: Fit, is_cut_short: bool) -> list[str]:
    """Return how well the data is matched, what is known of the params, and what is in doubt."""
    lines = [*_warnings(plan, fit), _errors(fit), *_about_noise(plan, fit)]
    for family, parts in fit.series.families.items():
        rows = np.concatenate(parts)
        if fit.series.values[rows].any() and not fit.runs[:, rows].any():
            lines.append(
                f"In the fitted runs, {family} is 0 at every observed time. Check that no rule "
                "resets it before the end of the tick, when metrics are recorded."
            )
    if "unlike" in fit.doubts:
        lines.append(
            "The budget ran out before a fit was found: raise `--budget`."
            if is_cut_short
            else "No run of the model looks like this data, so do not trust the intervals."
        )
    if "overdispersed" in fit.doubts:
        remedy = ": try `--noise negative_binomial`" if fit.noise == "poisson" else ""
        lines.append(
            "The data varies more than this `--noise` allows (it is overdispersed), so the "
            f"intervals are too narrow{remedy}."
        )
    if "correlated" in fit.doubts:
        lines.append(
            "The residuals are autocorrelated: the model misses a pattern in the data, so the "
            "intervals and the forecast's band are too narrow."
        )
    lines += _about_sampling(plan, fit)
    if fit.intervals and (choices := [each.name for each in plan.varied if each.choices]):
        lines.append(
            f"The intervals assume the value that was found for {name_list(choices)}. Another "
            "value may fit as well: try each one with `--set`."
        )
    if fit.draws and plan.targets:
        lines.append(
            "The intervals and the parameter draws ignore the targets, so some may not meet them."
        )
    lines += [_confounded_sentence(fit, group) for group in fit.confounded]
    lines += _about_vague_params(plan, fit)
    pairs = [
        f"{a} and {b} ({correlation:+.2f})"
        for a, b, correlation in fit.trade_offs
        if not any({a, b} <= {*group} for group in fit.confounded)
    ]
    if pairs:
        lines.append(
            "These params trade off against each other (correlation in brackets): "
            f"{name_list(pairs, 90)}."
        )
    if fit.forecast and (held := fit.forecast.held(len(fit.series)))[1]:
        later = counted(held[1], "later observation")
        lines.append(
            f"The forecast's 95% band contains {held[0]:,} of the {later} that were not fitted."
        )
    return lines


def _warnings(plan: Plan, fit: Fit) -> list[str]:
    """Return the ways in which the data may have been misread, which put the whole fit in doubt."""
    lines = []
    for name in fit.ambiguous:
        reading, risk = ("is", "wide") if name in fit.totals else ("is not", "narrow")
        others = [each for each in fit.totals if each != name]
        total, level = (
            " ".join(f"--totals {each}" for each in own)
            for own in ([*others, name], others or ["none"])
        )
        lines.append(
            f"Warning: the data cannot tell whether {name} is a running total. The fit assumes "
            f"that it {reading}. If that is wrong, the intervals are too {risk} and the forecast "
            f"is unreliable. Give `{total}` if each value includes the earlier ones, or "
            f"`{level}` if it does not."
        )
    for name, (period, lag) in fit.lags.items():
        lines.append(
            f"Warning: {name} changes only every {period:,} ticks, and not on the ticks of the "
            f"data, so each observation is compared with a value that is {counted(lag, 'tick')} "
            "old. Move the scenario's `start`, or the data's times, so that they coincide."
        )
    return lines


def _about_vague_params(plan: Plan, fit: Fit) -> list[str]:
    """Return which params have an interval that covers most of their range, with their medians."""

    def text(name: str, value: float) -> str:
        date = date_cell(plan.scenario.config.start, value) if name in plan.dated else None
        return date or text_of(value, 3, plan.scenario.model.unit_of(name))

    medians = [
        f"{name} (median {text(name, median)})"
        for name, median in fit.vague.items()
        if [name] not in fit.confounded
    ]
    if not medians:
        return []
    return [
        f"The data hardly determines {name_list(medians, 400)}. An interval that covers most of "
        "its range depends on that range, and the best value in it may change with the seed, so "
        "quote the median."
    ]


def _confounded_sentence(fit: Fit, group: list[str]) -> str:
    """Return why the data cannot determine a param, or a group of them."""
    if len(group) > 1:
        names = f"{', '.join(group[:-1])} and {group[-1]}"
        return f"The data cannot tell {names} apart: one can make up for another."
    if fit.is_random and not fit.noise:
        return f"Least squares cannot estimate {group[0]}, because it has no effect on the mean."
    return f"The data says nothing about {group[0]}."


def _errors(fit: Fit) -> str:
    sizes = list(fit.errors.items())
    if len(sizes) > _MOST_ERRORS:
        (best, least), *_, (worst, most) = sorted(sizes, key=lambda each: each[1])
        errors = (
            f"from {number(least)} in {best} to {number(most)} in {worst}, of {len(sizes):,} series"
        )
    else:
        errors = ", ".join(f"{number(size)} in {name}" for name, size in sizes)
    explained = f"{fit.explained:.0%}" if fit.explained > 0 else "none"
    return f"The root mean square error is {errors}. The fit explains {explained} of the variance."


def _about_noise(plan: Plan, fit: Fit) -> list[str]:
    lines = [
        f"{each} is {'read as ' if each in fit.ambiguous else ''}a running total, so its "
        "increases are fitted."
        for each in fit.totals
    ]
    if {*fit.totals} - {*fit.ambiguous} and plan.totals is None:
        lines.append("This was inferred from the data. If it is wrong, use `--totals none`.")
    if fit.corrected:
        lines.append(
            f"A running total cannot fall, so the fit ignores {counted(fit.corrected, 'value')}."
        )
    if fit.noise and fit.log_likelihood is not None:
        sizes = [
            f"dispersion k of {number(low)} or more for {name} (`poisson` may fit as well)"
            if fit.noise == "negative_binomial" and high > _LIKE_POISSON
            else f"{_DISPERSIONS[fit.noise]} = {best:.3g} ({low:.3g} to {high:.3g}) for {name}"
            for name, (best, low, high) in fit.dispersions.items()
        ]
        sized = f", with {name_list(sizes, 160)}" if sizes else ""
        lines.append(
            f"The noise is {fit.noise}{sized}. The log likelihood is {fit.log_likelihood:,.1f}."
        )
    return lines


def _about_sampling(plan: Plan, fit: Fit) -> list[str]:
    """Return why a fit lacks intervals, draws or a forecast, if it does."""
    if (sampling := fit.sampling) and not sampling.has_converged:
        from rulesim.study.tune.fit.sampler import MOST_R_HAT

        lacks = "parameter draws or intervals" if fit.noise else "parameter draws"
        r_hat = sampling.r_hat or 0
        shown = math.floor(r_hat * 1000 + 1) / 1000
        sign = f" (R-hat is {shown}, and must be below {MOST_R_HAT})" if r_hat >= MOST_R_HAT else ""
        # The excess of R-hat's square over 1 is inversely proportional to the chains' length.
        factor = 2 * np.clip((r_hat**2 - 1) / (MOST_R_HAT**2 - 1), 1, 5)
        enough = f" to about {float(f'{factor * sampling.budget:.2g}'):.0f}" if r_hat else ""
        budget = f"raise `--budget`{enough}, " if sampling.is_cut_short else ""
        rough = ", and the intervals may be too narrow" if fit.needs_sampling else ""
        return [
            f"The sampler has not converged{sign}, so there are no {lacks}{rough}. "
            f"To help it, {budget}narrow the ranges, or vary fewer params."
        ]
    if fit.has_failed_forecast:
        return ["There is no forecast: too many runs failed, or had no value, after the data ends."]
    if not fit.intervals and any(not bounds.choices for bounds in plan.varied):
        return ["There are no intervals, because the budget ran out. Raise `--budget`."]
    if len(plan.varied) > MOST_SAMPLED:
        return [f"A fit of more than {MOST_SAMPLED} params has no parameter draws."]
    return []


def fit_sections(plan: Plan, fit: Fit) -> list[Section]:
    """Return the sections of a report in a file that show the data, the forecast and the draws."""
    charts, title = _Charts(plan, fit), "The data over the fitted runs"
    caption = band_caption(len(fit.runs), len(fit.runs)) if len(fit.runs) > 1 else ""
    if fit.forecast:
        title = "The data over the forecast"
        caption = (
            "The line is the median. The bands hold 50% and 95% of what could be observed, "
            "allowing for the params' uncertainty, for randomness in the model, and for the noise."
        )
    units = "the data minus the fitted mean" if fit.scores is None else "in standard deviations"
    about_residuals = f"Residuals are {units}. Any pattern in them is one that the model misses."
    about_pairs = "Each mark is one draw of the params."
    table = [charts.table(fit.forecast)] if fit.forecast else []
    return [
        Section(title, [Figures(charts.data, caption, _MOST_SERIES), *table]),
        Section("Residuals", [Figures(charts.residuals, about_residuals, _MOST_SERIES)]),
        Section("Params that trade off", [Figures(charts.pairs, about_pairs)]),
    ]


class _Charts:
    """The figures of one fit."""

    def __init__(self, plan: Plan, fit: Fit) -> None:
        assert plan.observed
        self._scenario, self._fit, self._start = plan.scenario, fit, plan.observed.start

    def _axis(self, ticks: Ints) -> TimeAxis:
        return TimeAxis(
            ticks.astype(float) * float(self._scenario.config.dt), self._scenario, self._start
        )

    def data(self) -> list[Figure]:
        """Return a chart for each series, of the data over the forecast or the fitted runs."""
        fit, figures = self._fit, list[Figure]()
        series = fit.forecast.series if fit.forecast else fit.series
        for name, rows in series.rows.items():
            axis, is_fitted = self._axis(series.ticks[rows]), rows < len(fit.series)
            unit = unit_of(self._scenario, name)
            if fit.forecast:
                q = {
                    level: own[rows] / size_of(unit)
                    for level, own in fit.forecast.quantiles.items()
                }
                lines = [Series("forecast", axis.x, q["median"], 0, (q["low"], q["high"]))]
                lines.append(Series("", axis.x, q["median"], 0, (q["p25"], q["p75"]), False))
            else:
                lines = [over_runs("fitted", axis.x, fit.runs[:, rows] / size_of(unit))]
            seen = series.values[rows] / size_of(unit)
            for label, style, own in (("observed", 1, is_fitted), ("not fitted", 2, ~is_fitted)):
                if np.isfinite(seen[own]).any():
                    lines.append(_marks(label, axis.x[own], seen[own], style))
            chart = axis.chart(in_unit(name, unit), lines)
            chart.is_wide = True
            if not is_fitted.all():
                chart.divide = float(axis.x[is_fitted][-1]), "the fit ends"
            figures.append(chart)
        return figures

    def residuals(self) -> list[Figure]:
        fit, figures = self._fit, list[Figure]()
        residuals = fit.residuals if fit.scores is None else fit.scores
        for name, rows in fit.series.rows.items():
            axis = self._axis(fit.series.ticks[rows])
            suffix = "'s increases" if family_of(name) in fit.totals else ""
            title = f"residuals of {name}{suffix}"
            chart = axis.chart(title, [_marks("", axis.x, residuals[rows], 1)])
            chart.level, chart.level_name, chart.is_wide = 0, "", len(fit.series.rows) == 1
            figures.append(chart)
        return figures

    def pairs(self) -> list[Figure]:
        """Return a scatter plot of the draws of each pair that trades off."""

        def shown(name: str) -> tuple[str, Floats]:
            unit, own = self._scenario.model.unit_of(name), self._fit.draws[name]
            values = own[:: max(len(own) // _MOST_MARKS, 1)] / size_of(unit)
            return in_unit(name, unit), values

        figures = list[Figure]()
        for a, b, correlation in self._fit.trade_offs:
            (x_label, x), (y_label, y) = shown(a), shown(b)
            title = f"{y_label} against {a} ({correlation:+.2f})"
            figures.append(LineChart(title, x_label, [_marks("", x, y, 0)]))
        return figures

    def table(self, forecast: Forecast) -> Table:
        """Return the forecast for the times after the fit."""
        series, rows = forecast.series, []
        for name, own in series.rows.items():
            axis, unit = self._axis(series.ticks[own]), unit_of(self._scenario, name)
            chart = axis.chart(name, [_marks("", axis.x, axis.x, 0)])
            numbers = (series.values, *(forecast.quantiles[q] for q in ("median", "low", "high")))
            for x, at in zip(axis.x.tolist(), own.tolist(), strict=True):
                if at >= len(self._fit.series):
                    when = chart.x_text(x) + ("" if chart.start else f" {chart.x_label}")
                    rows.append([name, when, *(number_cell(float(e[at]), unit) for e in numbers)])
        headings = "observed", "median", "95% from", "to"
        columns = [
            Column("series", "name"),
            Column("time"),
            *(Column(h, "number") for h in headings),
        ]
        return Table(columns, rows, is_folded=True, title="Forecast")


def _marks(label: str, x: Floats, y: Floats, style: int) -> Series:
    return Series(label, x, y, style, has_line=False, has_marks=True)
