"""Writes a run to a saved world's file, and fills a world from such a file.

The file is an archive (`files/archives.py`) of a snapshot's arrays, its header as `world.json`, and
the scenario's manifest, which holds the rules and all else that is needed to continue.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from rulesim.diagnostics import CannotGoOn, Code, Diagnostic, WriteError
from rulesim.files import absolute
from rulesim.files.archives import Damaged, write_archive
from rulesim.files.writing import replacing, writing
from rulesim.runtime.arrays import Array
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.snapshots.restoring import restore
from rulesim.runtime.snapshots.taking import Encoder
from rulesim.scenario.checkpoints.world_header import Header, WorldFile
from rulesim.storage.manifest import kept_in, manifest_of_files


def write_snapshot(
    file: IO[bytes], header: Header, arrays: Iterable[tuple[str, Array]], /, **documents: Any
) -> None:
    """Write an archive of a snapshot, with further JSON documents by name."""

    def arrays_then_header() -> Iterable[tuple[str, Array]]:
        # Making the arrays fills in the header, and the archive reads its documents after them.
        yield from arrays
        documents["world"] = header.model_dump(by_alias=True, warnings=False)

    write_archive(file, arrays_then_header(), documents)


def write_world(file: IO[bytes], run: RunContext, folder: Path, /, **documents: Any) -> None:
    """Write a saved world to an open file, with a manifest that is to be kept in `folder`."""
    encoder, manifest = Encoder(run), kept_in(folder, manifest_of_files(run.scenario))
    write_snapshot(file, encoder.header, encoder.arrays(), manifest=manifest, **documents)


def save_world(run: RunContext, path: Path, /, **documents: Any) -> None:
    """Save a world, all or nothing, with further JSON documents by name."""
    if run.tick == run.last_tick and run.scenario.skips_scheduled:
        message = (
            f"cannot write `{path}`: the run ended in the middle of a tick, before a spawn or "
            "change that is due in that tick"
        )
        help = "save it a tick earlier, or make `duration` a multiple of `dt`"
        raise WriteError(Diagnostic(Code.FILE, message, help=help))
    help = "the last complete save is still there" if os.path.isfile(path) else ""
    with writing(path, help), replacing(path, durably=True) as file:
        write_world(file, run, absolute(path).parent, **documents)


def restore_from(world: WorldFile, run: RunContext) -> None:
    """Fill the run's empty world from a saved one. Raises `CannotGoOn` if that does not fit."""
    try:
        with world.archive.arrays(run.world.memory.most_bytes) as fetch:
            restore(run, world.header, fetch)
    except Damaged as error:
        raise CannotGoOn(world.damaged(error)) from None
