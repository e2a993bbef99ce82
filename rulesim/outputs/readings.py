"""Collects what `run` needs besides its runs' record: CSV for `--out`, and a report's picture.

These functions run on the worker, since a world is emptied as soon as the next seed starts.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rulesim.diagnostics import RunError
from rulesim.runtime.blocks import Block, Ints
from rulesim.runtime.results import RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.records import Recorder, RunRecord

if TYPE_CHECKING:
    from rulesim.outputs.csv_files import CsvFile


@dataclass
class Reading:
    """What was read of one block of runs. Only the record is small enough to keep."""

    record: RunRecord
    picture: Picture | None
    # The block's rows of each output file, by name; and its series, with where each run's ends.
    files: "dict[str, CsvFile]" = field(default_factory=dict)
    series: tuple[Ints, Ints] | None = None


def read_block(recorder: Recorder, block: Block, scenario: Scenario) -> Reading:
    """Return a block's record and any picture. If its rows were exported, add its files."""
    reading = Reading(recorder(block, scenario), next(iter(block.readings), None))
    if block.exported is not None:
        from rulesim.outputs.run_files import files_of_block

        reading.files = files_of_block(block, scenario) | block.exported
        reading.series = block.words, block.ends
    return reading


def picture_of(simulation: Simulation, _: RunResult) -> Picture | None:
    """Return a picture of the world, or None if it has nothing to show or its `show` lines fail.

    With no space, no links and no `show` lines, rows of dots would say nothing.
    """
    from rulesim.runtime.views.camera import Camera

    model = simulation.scenario.model
    try:
        picture = Camera(simulation).take() if model.space or model.links or model.shows else None
    except RunError:
        return None
    return picture if picture and (picture.layers or picture.cell_looks) else None
