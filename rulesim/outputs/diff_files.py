"""Writes the output folder of a diff: the values in each seed, manifests, and the JSON report.

A manifest describes one version fully enough to run it again. With `--each`, several variants are
compared with one baseline, the version before.
"""

from collections.abc import Iterator
from typing import Any

from rulesim.outputs.csv_files import csv_file
from rulesim.outputs.folder import OutputFolder
from rulesim.outputs.json_files import json_text
from rulesim.storage.manifest import FORMAT, kept_in, manifest_of, with_across
from rulesim.study.across.sides import with_changes_as_written
from rulesim.study.across.study import DiffResult
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.version import __version__


def write_diff(folder: OutputFolder, found: DiffResult, report: dict[str, Any]) -> None:
    """Write one comparison with both versions' manifests, or variants with only the baseline's.

    With `--across`, the manifests hold its list of values, and none of those as a setting.
    """
    for point, comparisons in found.by_point.items():
        for comparison in comparisons:
            names = {"across": point, "variant": comparison.name}
            keys = {heading: name for heading, name in names.items() if name}
            headings = [*keys, "seed", "metric", "before", "after"]
            rows = ([*keys.values(), *row] for row in _pairs(comparison))
            folder.add({"pairs.csv": csv_file(headings, rows)})
    before, sides = found.sides.before, {"before.json": found.sides.before}
    if after := found.sides.afters.get(""):
        sides["after.json"] = with_changes_as_written(after, before) if found.is_across else after
    texts = {}
    for name, side in sides.items():
        manifest = with_across(manifest_of(side, found.most_seeds), found.asked.to_store)
        texts[name] = json_text(kept_in(folder.folder, manifest))
    index = {"format": FORMAT, "version": __version__, "diff": list(sides)}
    folder.finish(index, texts | {"diff.json": json_text(report)})


def _pairs(comparison: Comparison) -> Iterator[list[Any]]:
    """Yield a seed, a metric's name, and its values before and after, for each metric and seed.

    A pooled metric has the mean of the run's values, and no row for a seed that gave it none.
    """
    seeds = comparison.seeds
    for name, sides in comparison.samples.items():
        is_pooled = any(isinstance(each, PooledValues) for each in sides)
        plain = (each.run_means() if isinstance(each, PooledValues) else each for each in sides)
        columns = (side.tolist() if side else [None] * len(seeds) for side in plain)
        for seed, *pair in zip(seeds, *columns, strict=True):
            if not is_pooled or pair != [None, None]:
                yield [seed, name, *pair]
