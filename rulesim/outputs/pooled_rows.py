"""Writes the rows of the table `pooled` of a sweep or a tuning, and reads them back.

A run has a row for each group of each pooled measure, with a `count` and a `total`. If the measure
keeps its values, as a quantile does, a row with each `value` follows. `key` is the machine-readable
form of `metric`: the index of the measure, and then the numbers that identify the group.
"""

import json
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from rulesim.outputs.csv_files import cell, csv_lines
from rulesim.runtime.pooling.groups import groups_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.pooled_values import GroupedValues
from rulesim.study.stats.records import RunRecord

POOLED_COLUMNS = {
    "seed": "int",
    "metric": "text",
    "key": "text",
    "count": "int",
    "total": "float",
    "value": "float",
}


def pooled_lines(measures: Sequence[Measure], record: RunRecord) -> list[str]:
    """Return the CSV lines of a record's pooled measures, in the order of the seeds."""
    lines: list[tuple[int, str]] = []
    for index, (measure, kept) in enumerate(zip(measures, record.values, strict=True)):
        if not (isinstance(measure, PooledMeasure) and isinstance(kept, GroupedValues)):
            continue
        names = [
            csv_lines([[cell(measure.narrowed(kept.groups.text(key)).label), [index, *key]]])[:-1]
            for key in kept.keys.tolist()
        ]
        seeds = kept.runs.astype(np.int64) + record.seeds.start
        entries = zip(
            *(a.tolist() for a in (seeds, kept.ranks, kept.counts, kept.totals)), strict=True
        )
        lines += ((seed, f"{seed},{names[at]},{n},{total!r},\n") for seed, at, n, total in entries)
        if kept.values is not None:
            ranks = (
                np.zeros(len(kept.values), int) if kept.value_ranks is None else kept.value_ranks
            )
            arrays = np.repeat(seeds, kept.counts), ranks, kept.values
            values = zip(*(each.tolist() for each in arrays), strict=True)
            lines += ((seed, f"{seed},{names[at]},,,{value!r}\n") for seed, at, value in values)
    return [line for _, line in sorted(lines, key=itemgetter(0))]


def read_pooled(
    rows: Sequence[Sequence[Any]],
    measures: Sequence[Measure],
    scenario: Scenario,
    seeds: range,
    failed: tuple[int, ...],
) -> dict[int, GroupedValues]:
    """Return what the rows hold for each pooled measure, by its index.

    The rows have only the `POOLED_COLUMNS`. `failed` has the indexes of the runs that failed.
    """
    keys = {text: json.loads(text) for text in {row[2] for row in rows}}
    by_measure: dict[int, list[Sequence[Any]]] = {}
    for row in rows:
        by_measure.setdefault(keys[row[2]][0], []).append(row)
    found = {}
    for index, measure in enumerate(measures):
        if not isinstance(measure, PooledMeasure):
            continue
        own, groups = by_measure.get(index, []), groups_of(scenario, measure.name)
        entries = [row for row in own if row[3] not in ("", None)]
        places = {(row[0], row[2]): at for at, row in enumerate(entries)}
        given = [row for row in own if row[3] in ("", None)]
        words = np.array([keys[row[2]][1:] for row in entries], np.int64)
        numbers = (
            np.array([int(row[0]) - seeds.start for row in entries], np.int64),
            words.reshape(len(entries), len(groups.labels)),
            np.array([int(row[3]) for row in entries], np.int64),
            np.array([float(row[4]) for row in entries]),
        )
        values = np.array([float(row[5]) for row in given]) if measure.keeps_values else None
        owners = np.array([places[row[0], row[2]] for row in given], np.int64)
        found[index] = GroupedValues.of_entries(
            groups,
            measure.has_shares,
            len(seeds),
            numbers,
            values,
            None if values is None else owners,
        )
        found[index].failed = failed
    return found
