"""Writes what `run --json` prints. The runs are streamed, since there may be millions."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from rulesim.compiler.lower.builder import ENGINE
from rulesim.language.ir.model import Hook
from rulesim.language.ir.nodes import Routine
from rulesim.outputs.json_files import json_text
from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.run.findings import RunFindings
from rulesim.runtime.blocks import Values, digests_of
from rulesim.study.stats.estimates import MEAN
from rulesim.study.stats.records import RunRecord

_RUNS_AT_ONCE = 4096


def run_json(findings: RunFindings) -> Iterator[str]:
    """Yield the text of the JSON, piece by piece."""
    scenario, runs = findings.scenario, findings.runs
    document: dict[str, Any] = {
        "format": JSON_FORMAT,
        "model": scenario.name,
        "engine": findings.engine,
        "params": scenario.config.param_values,
        "seconds": findings.timing,
        "runs": [],
    }
    if findings.asked:
        document["metrics"] = [
            {"name": measure.label} | measure.estimate(values).json()
            for measure, values in findings.asked
        ]
    if findings.targets:
        document["targets"] = [each.json() for each in findings.targets]
    if counts := findings.coverage:
        document["coverage"] = [_routine_json(each) | {"runs": count} for each, count in counts]
    if times := findings.profile:
        document["profile"] = [_routine_json(each) | {"seconds": spent} for each, spent in times]
        document["quadratic"] = [loop._asdict() for loop in findings.quadratic_loops]
    head, _, tail = json_text(document).partition('\n "runs": []')
    # A quantile or a spread has no value in one run.
    per_run = {m.label: values for m, values in findings.asked if m.statistic == MEAN}
    yield f'{head}\n "runs": [\n'
    yield from _runs_json(replace(runs, finals=runs.finals | per_run))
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


def _runs_json(runs: RunRecord) -> Iterator[str]:
    """Yield the runs' objects, a few thousand at a time, laid out as `json_text` would."""
    names = [f"\n    {json.dumps(name)}: " for name in runs.finals] or [""]
    leads = ['  {\n   "seed": ', ',\n   "ticks": ', ',\n   "seconds": ', ',\n   "digest": "']
    leads += [f'",\n   "metrics": {{{names[0]}', *(f",{name}" for name in names[1:])]
    # One run's text, with an empty string after each lead for its value to go in.
    template = [each for lead in leads for each in (lead, "")]
    template.append("\n   }\n  },\n" if runs.finals else "}\n  },\n")
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        some = slice(start, start + _RUNS_AT_ONCE)
        finals = (Values(v.held[some], v.is_present[some]).tolist() for v in runs.finals.values())
        numbers = list(runs.seeds[some]), runs.ticks[some].tolist(), runs.seconds[some].tolist()
        columns = [
            *map(_json_items, numbers),
            digests_of(runs.hashes[some]),
            *map(_json_items, finals),
        ]
        # Filling in a column at a time is three times as fast as formatting each row.
        pieces = template * len(columns[0])
        for index, column in enumerate(columns):
            pieces[1 + 2 * index :: len(template)] = column
        yield (",\n" if start else "") + "".join(pieces).removesuffix(",\n")
