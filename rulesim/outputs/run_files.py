"""Writes the CSV files of a block of runs for `run --out`: their series, last values and pools."""

import numpy as np

from rulesim.outputs.csv_files import CsvFile, lines_of, named_cells, number_cells, quoted
from rulesim.runtime.blocks import Block, Floats, Ints, Values, digests_of
from rulesim.runtime.pooling.groups import groups_of
from rulesim.runtime.values import side_by_side
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.pooled_values import distinct_rows

SERIES, FINALS, POOLED = "series.csv", "metrics.csv", "pooled.csv"
_CELLS_AT_ONCE = 2**18


def files_of_block(block: Block, scenario: Scenario) -> dict[str, CsvFile]:
    """Return a block's rows of each file, by name. It must have followed every metric."""
    seeds = np.arange(block.seeds.start, block.seeds.stop)
    finals = [number_cells(seeds), number_cells(block.ticks), digests_of(block.hashes)]
    finals += (_cells(block.final(name)) for name in block.final_columns)
    header = side_by_side(["seed", "ticks", "digest"], block.final_columns)
    if draws := scenario.draws:
        rows = list(map(draws.row_of, block.seeds))
        header += side_by_side(draws.columns, header)[: len(draws.columns)]
        finals += ([quoted(column[row]) for row in rows] for column in draws.columns.values())
    files = {SERIES: _series(block, seeds, scenario), FINALS: CsvFile(header, lines_of(finals))}
    if scenario.model.pools:
        files[POOLED] = _pooled(block, seeds, scenario)
    return files


def _cells(values: Values) -> list[str]:
    return number_cells(values.held, values.is_present)


def times_of(ticks: Ints, scenario: Scenario) -> Floats:
    """Return the time of each tick, in seconds."""
    dt = scenario.config.dt
    times = ticks * float(dt.numerator) / float(dt.denominator)
    # NumPy rounds by way of a product, which a late time has too few digits for.
    return np.where(times < 1e6, times.round(9), times)


def _series(block: Block, seeds: Ints, scenario: Scenario) -> CsvFile:
    file = CsvFile(side_by_side(["seed", "tick", "time"], block.columns))
    runs = np.repeat(np.arange(len(seeds)), block.ends - block.starts)
    seed_cells = np.array(number_cells(seeds), object)
    step = max(_CELLS_AT_ONCE // block.words.shape[1], 1)
    for rows in (slice(start, start + step) for start in range(0, len(runs), step)):
        # Runs share their ticks, so each tick's two cells are written only once.
        ticks, places = np.unique(block.words[rows, 0], return_inverse=True)
        clock = lines_of([number_cells(ticks), number_cells(times_of(ticks, scenario))]).split()
        columns = [seed_cells[runs[rows]].tolist(), np.array(clock, object)[places].tolist()]
        file.add(
            lines_of([*columns, *(_cells(block.values(name, rows)) for name in block.columns)])
        )
    return file


def _pooled(block: Block, seeds: Ints, scenario: Scenario) -> CsvFile:
    """Return a row for each group in each run that has it, with its count and its total."""
    runs, lines = [], list[str]()
    for name, tallies in block.pools.items():
        groups, (keys, ranks) = groups_of(scenario, name), distinct_rows(tallies.keys)
        labels = [groups.label(name, key) for key in keys.tolist()]
        numbers = tallies.counts, tallies.totals, tallies.totals / tallies.counts
        columns = [number_cells(seeds[tallies.runs]), named_cells(labels, ranks)]
        lines += map(",".join, zip(*columns, *map(number_cells, numbers), strict=True))
        runs.append(tallies.runs)
    ordered = np.array(lines, object)[np.argsort(np.concatenate(runs), kind="stable")]
    return CsvFile(["seed", "metric", "count", "total", "mean"], lines_of([ordered.tolist()]))
