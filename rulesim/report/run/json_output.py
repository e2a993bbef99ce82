"""Writes what `run --json` prints. The runs are streamed, since there may be millions."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json

from rulesim.compiler.lower.builder import ENGINE
from rulesim.language.ir.model import Hook
from rulesim.language.ir.nodes import Routine
from rulesim.outputs.json_files import json_text
from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.params import draws_json, fixed_values
from rulesim.report.run.findings import RunFindings
from rulesim.runtime.blocks import Values, digests_of
from rulesim.runtime.results import metric_columns
from rulesim.runtime.values import jsonable
from rulesim.study.stats.estimates import MEAN
from rulesim.study.stats.measures import Kept, Measure
from rulesim.study.stats.moments import Numbers
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues
from rulesim.study.stats.rankings import estimate_groups, in_ranked_order
from rulesim.study.stats.records import RunRecord

_RUNS_AT_ONCE = 4096
# A pooled metric with more groups than this is not given run by run.
_MOST_GROUPS = 100
# The indexes of the runs that have a value of one group, and those values.
_Sparse = tuple[Numbers, Numbers]


def run_json(findings: RunFindings) -> Iterator[str]:
    """Yield the text of the JSON, piece by piece."""
    scenario, runs = findings.scenario, findings.runs
    document: dict[str, Any] = {
        "format": JSON_FORMAT,
        "model": scenario.name,
        "engine": findings.engine,
        "params": fixed_values(scenario),
        **draws_json(scenario.draws_file),
        "seconds": findings.timing,
        "runs": [],
    }
    shown = [pair for pair in findings.measured if findings.is_asked or pair[0].is_pooled]
    if shown:
        estimates = estimate_groups(shown, scenario.drawn_rows)
        plain = [each for each in estimates if not each.measure.is_pooled]
        pooled = in_ranked_order(each for each in estimates if each.measure.is_pooled)
        order = {each.family: index for index, (each, _) in reversed(list(enumerate(shown)))}
        rows = sorted([*plain, *pooled], key=lambda each: order[each.measure.family])
        document["metrics"] = [each.json() for each in rows]
    if findings.targets:
        document["targets"] = [each.json() for each in findings.targets]
    if findings.deadlocks and (first := findings.deadlocks.first):
        members = [
            {"entity": jsonable(entity), "hook": title, "text": text}
            for entity, title, text in first.members
        ]
        affected = findings.deadlocks.deadlocked or findings.deadlocks.stalled
        counted = {"runs": affected, "seed": first.seed, "size": first.size}
        document["stall" if first.is_stall else "deadlock"] = counted | {"processes": members}
    if counts := findings.coverage:
        document["coverage"] = [_routine_json(each) | {"runs": count} for each, count in counts]
    if times := findings.profile:
        document["profile"] = [_routine_json(each) | {"seconds": spent} for each, spent in times]
        document["quadratic"] = [loop._asdict() for loop in findings.quadratic_loops]
    head, _, tail = json_text(document).partition('\n "runs": []')
    # A quantile or a spread has no value in one run.
    means = [(measure, kept) for measure, kept in shown if measure.statistic == MEAN]
    columns = zip(metric_columns(scenario).items(), runs.finals.T, strict=True)
    finals = {name: Values.of_words(type, words) for (name, type), words in columns}
    finals |= {measure.label: kept for measure, kept in means if isinstance(kept, Values)}
    yield f'{head}\n "runs": [\n'
    yield from _runs_json(runs, finals, _pooled_by_run(means))
    yield f"\n ]{tail}\n"


def _routine_json(routine: Routine) -> dict[str, Any]:
    if routine is ENGINE:
        return {"kind": "engine", "name": routine.title, "file": None, "line": None}
    kind = "hook" if isinstance(routine, Hook) else routine.title.partition(" ")[0]
    span = routine.span
    return {"kind": kind, "name": routine.label, "file": span.source.path.name, "line": span.line}


def _json_items(numbers: list[Any]) -> list[str]:
    """Return each number as JSON. Python itself takes several times as long to write a float."""
    return to_json(numbers, inf_nan_mode="null").decode()[1:-1].split(",")


def _pooled_by_run(measured: list[tuple[Measure, Kept]]) -> dict[str, _Sparse]:
    """Return each pooled group's own value in each run that has one, by label."""
    found = {}
    for family, kept in measured:
        if isinstance(kept, GroupedValues) and len(kept.keys) <= _MOST_GROUPS:
            for measure, sample in family.split(kept):
                if isinstance(sample, PooledValues):
                    found[measure.label] = sample.runs, sample.totals / sample.counts.astype(float)
                else:
                    found[measure.label] = np.flatnonzero(sample.is_present), sample.present
    return found


def _pooled_items(pooled: dict[str, _Sparse], some: slice) -> list[str]:
    """Return, for each of some runs, the members of its `metrics` that are pooled."""
    texts = np.full(some.stop - some.start, "", object)
    for label, (runs, values) in pooled.items():
        part = slice(*runs.searchsorted([some.start, some.stop]))
        distinct, indexes = np.unique(values[part], return_inverse=True)
        items = [f",\n    {json.dumps(label)}: {each}" for each in _json_items(distinct.tolist())]
        texts[runs[part] - some.start] += np.array(items, object)[indexes]
    return list(texts)


def _runs_json(
    runs: RunRecord, finals: dict[str, Values], pooled: dict[str, _Sparse]
) -> Iterator[str]:
    """Yield the runs' objects, a few thousand at a time, laid out as `json_text` would."""
    names = [f"\n    {json.dumps(name)}: " for name in finals] or [""]
    leads = ['  {\n   "seed": ', ',\n   "ticks": ', ',\n   "seconds": ', ',\n   "digest": "']
    leads += [f'",\n   "metrics": {{{names[0]}', *(f",{name}" for name in names[1:])]
    leads += [""] if finals and pooled else []
    # One run's text, with an empty string after each lead for its value to go in.
    template = [each for lead in leads for each in (lead, "")]
    template.append("\n   }\n  },\n" if finals or pooled else "}\n  },\n")
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        some = slice(start, min(start + _RUNS_AT_ONCE, len(runs)))
        values = (Values(v.held[some], v.is_present[some]).tolist() for v in finals.values())
        numbers = list(runs.seeds[some]), runs.ticks[some].tolist(), runs.seconds[some].tolist()
        columns = [
            *map(_json_items, numbers),
            digests_of(runs.hashes[some]),
            *map(_json_items, values),
        ]
        if pooled:
            items = _pooled_items(pooled, some)
            columns.append(items if finals else [each[1:] for each in items])
        # Filling in a column at a time is three times as fast as formatting each row.
        pieces = template * len(columns[0])
        for index, column in enumerate(columns):
            pieces[1 + 2 * index :: len(template)] = column
        yield (",\n" if start else "") + "".join(pieces).removesuffix(",\n")
