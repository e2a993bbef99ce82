"""Writes what a fit adds to a tuning's folder: `draws.csv` and `forecast.csv`."""

import math
from pathlib import Path
from typing import Any

from rulesim.files.writing import writing
from rulesim.language.dates import date_text_at
from rulesim.outputs.answer_files import AnswerFiles
from rulesim.outputs.csv_files import cell, csv_lines
from rulesim.outputs.run_files import times_of
from rulesim.scenario.checkpoints.world_header import dt_text
from rulesim.scenario.draws_file import LATER
from rulesim.study.tune.tuning import Tuned


def forecast_columns(tuned: Tuned) -> dict[str, list[Any]]:
    """Return the columns of a fit's forecast by heading, series by series, if it has one."""
    if not (tuned.fit and (forecast := tuned.fit.forecast) and (observed := tuned.plan.observed)):
        return {}
    series = forecast.series
    order = [at for rows in series.rows.values() for at in rows.tolist()]
    times = times_of(series.ticks[order], tuned.plan.scenario).tolist()
    columns: dict[str, list[Any]] = {"tick": series.ticks[order].tolist(), "time": times}
    if start := observed.start:
        columns["date"] = [date_text_at(start, each) for each in times]
    columns["metric"] = [series.points[at].metric for at in order]
    columns["fitted"] = [at < len(observed.series) for at in order]
    for name, values in {"observed": series.values, **forecast.quantiles}.items():
        columns[name] = [None if math.isnan(each) else each for each in values[order].tolist()]
    return columns


def write_fit(files: AnswerFiles, tuned: Tuned) -> Path | None:
    """Write a fit's files if it has parameter draws, and return the path of `draws.csv`."""
    if not (tuned.fit and tuned.fit.draws):
        return None

    def write(name: str, columns: dict[str, list[Any]]) -> Path:
        rows = [columns, *zip(*columns.values(), strict=True)]
        return files.write(name, csv_lines(map(cell, row) for row in rows).encode())

    with writing(files.folder):
        if forecast := forecast_columns(tuned):
            write("forecast.csv", forecast)
        past = tuned.plan.scenario.request.past
        since = f"{LATER}{dt_text(past.time)}" if past and not past.world else ""
        draws = tuned.fit.draws.items()
        return write("draws.csv", {n + since * (n in tuned.params): v.tolist() for n, v in draws})
