"""Writes a world to a file, and fills one from a file."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from rulesim.config.manifest import kept_in, manifest_of_files
from rulesim.config.pasts import WorldFile
from rulesim.config.world_header import Header
from rulesim.diagnostics import CannotGoOn, Code, Diagnostic, WriteError
from rulesim.files import absolute
from rulesim.files.archives import Damaged, write_archive
from rulesim.files.writing import move
from rulesim.runtime.snapshots.catalogue import Array
from rulesim.runtime.snapshots.restoring import restore
from rulesim.runtime.snapshots.taking import Taking

if TYPE_CHECKING:
    from rulesim.runtime.simulation import Simulation


def write_state(
    file: IO[bytes], header: Header, arrays: Iterable[tuple[str, Array]], **more: Any
) -> None:
    documents = dict(more)

    def with_header() -> Iterable[tuple[str, Array]]:
        yield from arrays
        documents["world"] = header.model_dump(warnings=False)

    write_archive(file, with_header(), documents)


def write_world(file: IO[bytes], simulation: "Simulation", folder: Path) -> None:
    taking, manifest = Taking(simulation), kept_in(folder, manifest_of_files(simulation.scenario))
    write_state(file, taking.header, taking.arrays(), manifest=manifest)


def save_world(simulation: "Simulation", path: Path) -> None:
    """All or nothing. What a killed save left beside the file is written over by the next."""
    target = Path(os.path.realpath(path))
    aside, lock = (target.with_name(f".{target.name}.{each}") for each in ("part", "lock"))
    try:
        if not target.parent.is_dir():
            raise OSError(f"there is no folder `{path.parent}`")
        with FileLock(lock, timeout=60):
            try:
                with aside.open("wb") as file:
                    write_world(file, simulation, absolute(path).parent)
                    file.flush()
                    os.fsync(file.fileno())
                move(aside, target)
            finally:
                aside.unlink(missing_ok=True)
    except OSError as error:
        cause = (
            "another save holds it" if isinstance(error, Timeout) else error.strerror or str(error)
        )
        help = "the last save that was whole is still there" * target.is_file()
        raise WriteError(
            Diagnostic(Code.FILE, f"cannot write `{path}`: {cause.lower()}", help=help)
        ) from None
    finally:
        with suppress(OSError):
            lock.unlink()


def restore_from(world: WorldFile, simulation: "Simulation") -> None:
    most = simulation.scenario.config.limits.memory_mb << 20
    try:
        with world.archive.arrays(most) as fetch:
            restore(simulation, world.header, fetch)
    except Damaged as error:
        raise CannotGoOn(world.damaged(error)) from None
