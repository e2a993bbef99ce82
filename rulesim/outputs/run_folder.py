"""The `--out` folder of `run`, which takes its runs block by block."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rulesim.language.ir.types import Record
from rulesim.outputs.exported_files import file_name
from rulesim.outputs.folder import OutputFolder
from rulesim.outputs.over_time import OVER_TIME, OverTime
from rulesim.outputs.readings import Reading
from rulesim.outputs.run_files import FINALS, POOLED, SERIES
from rulesim.runtime.blocks import digests_of
from rulesim.scenario.scenario import Scenario
from rulesim.storage.manifest import manifest_of
from rulesim.study.stats.records import RunRecord


class RunFolder(OutputFolder):
    """An output folder for the runs of one scenario, and the kinds and events that they export."""

    def __init__(
        self, folder: Path, scenario: Scenario, exported: Sequence[Record], inputs: Collection[Path]
    ) -> None:
        names = [SERIES, FINALS, OVER_TIME, *([POOLED] if scenario.model.pools else [])]
        super().__init__(folder, [*names, *map(file_name, exported)], inputs)
        self._scenario, self._over_time = scenario, self._open.enter_context(OverTime(scenario))

    def add_runs(self, reading: Reading) -> None:
        """Append the rows of a block of runs."""
        assert reading.series
        self.add(reading.files)
        self._over_time.add(*reading.series)

    def finish_runs(self, runs: RunRecord) -> None:
        """Write what needs all the runs, and move the files into place."""
        self.add({OVER_TIME: self._over_time.file()})
        self.finish(manifest_of(self._scenario, len(runs)) | {"digests": digests_of(runs.hashes)})
