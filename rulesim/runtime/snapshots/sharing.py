"""Keeps each seed's snapshot at a checkpoint, so that the run up to there is made only once.

With `--at`, many *futures* (the versions of a diff, the points of a sweep) continue from the same
checkpoint. The first that needs a seed runs it, and the others, on any thread, reuse the snapshot.
"""

import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Code, Diagnostic, RunError
from rulesim.files.archives import Archive
from rulesim.fork_safety import delaying_forks
from rulesim.runtime.snapshots.saving import write_snapshot
from rulesim.runtime.snapshots.taking import Snapshot
from rulesim.scenario.checkpoints.world_header import WorldFile
from rulesim.scenario.scenario import Checkpoint

# Beyond this, a checkpoint's snapshots go to temporary files.
MOST_BYTES_IN_MEMORY = 2**29
_lock = threading.Lock()


class SharedSnapshots:
    """The snapshots of one checkpoint, by seed."""

    def __init__(self) -> None:
        self._by_seed: dict[int, Snapshot | WorldFile] = {}
        self._seed_locks = defaultdict[int, threading.Lock](threading.Lock)
        self._bytes_in_memory = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def get(self, seed: int, make: Callable[[], Snapshot]) -> Snapshot | WorldFile:
        """Return a seed's snapshot, which `make` gives the first time while other threads wait."""
        with delaying_forks(), _lock:
            seed_lock = self._seed_locks[seed]
        with seed_lock:
            if seed not in self._by_seed:
                self._by_seed[seed] = self._store(seed, make())
            return self._by_seed[seed]

    def _store(self, seed: int, snapshot: Snapshot) -> Snapshot | WorldFile:
        """Return the snapshot itself if there is room in memory, or else a file that holds it."""
        with delaying_forks(), _lock:
            if self._bytes_in_memory + snapshot.size <= MOST_BYTES_IN_MEMORY:
                self._bytes_in_memory += snapshot.size
                return snapshot
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="rulesim-pasts-")
        path = Path(self._folder.name, f"{seed}.world")
        try:
            with path.open("wb") as file:
                write_snapshot(file, snapshot.header, snapshot.arrays.items())
        except OSError as error:
            message = (
                f"cannot store the run up to `--at` in `{path.parent}`: "
                f"{str(error.strerror).lower()}"
            )
            raise RunError(
                Diagnostic(Code.FILE, message, help="set TMPDIR to a folder with more free space")
            ) from None
        return WorldFile(path, str(path), Archive(path, is_ours=True), snapshot.header)


# A cluster's worker has several copies of one checkpoint, which find their snapshots by its token.
_by_token = weakref.WeakValueDictionary[str, SharedSnapshots]()
# This keeps the snapshots for as long as any of those copies lives.
_BY_CHECKPOINT = AttachedCache[Checkpoint, None, SharedSnapshots]()


def shared_snapshots(checkpoint: Checkpoint) -> SharedSnapshots:
    """Return the snapshots that all futures of this checkpoint share."""
    with delaying_forks(), _lock:
        return _BY_CHECKPOINT.get(
            checkpoint, None, lambda: _by_token.setdefault(checkpoint.token, SharedSnapshots())
        )


def delete_temporary_files() -> None:
    """Delete all temporary files, for a process that will exit without running finalizers."""
    for snapshots in list(_by_token.values()):
        if snapshots._folder:
            snapshots._folder.cleanup()
