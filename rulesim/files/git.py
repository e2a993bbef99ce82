"""Runs the `git` program, for reading files as they were at another revision."""

import os
import subprocess
from pathlib import Path

from rulesim.diagnostics import misuse

# Git sets these for a hook's own repository and folder. They would mislead git in any other.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


class GitError(OSError):
    """A git command has failed. The message has git's own reason."""


def repository_root(folder: Path) -> Path | None:
    """Return the nearest folder, at or above this one, that has a `.git`."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def git(folder: Path, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
    """Run git in a folder, with these extra environment variables, and return its output."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    # A work tree that has no `.git` of its own is known only by these two variables.
    locating = ("GIT_DIR", "GIT_WORK_TREE")
    if all(name in os.environ for name in locating) and not repository_root(folder):
        environment |= {name: os.path.abspath(os.environ[name]) for name in locating}
    try:
        finished = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            capture_output=True,
            input=stdin,
            env=environment | {"LC_ALL": "C"} | variables,
        )
    except OSError:
        raise misuse("comparing revisions needs `git`, which is not installed") from None
    errors = finished.stderr.decode(errors="replace")
    # Git continues without a filter that fails, unless the filter is marked as required.
    if finished.returncode or "error: external filter" in errors:
        raise GitError(f"git says: {' '.join(errors.split()).removeprefix('fatal: ')}")
    return finished.stdout
