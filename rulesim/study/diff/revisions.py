"""Reads a model as it was at a git revision, without touching the working tree."""

import os
import subprocess
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files


def _git(folder: Path, *arguments: str) -> bytes | None:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments], capture_output=True, stdin=subprocess.DEVNULL
        )
    except OSError:
        raise InputError(
            Diagnostic(Code.USAGE, "comparing revisions needs `git`, which is not installed")
        ) from None
    return done.stdout if done.returncode == 0 else None


class RevisionFiles(Files):
    """Files inside the repository come from the revision.

    Others, such as `std/`, come from the disk.
    """

    def __init__(self, model: Path, revision: str, from_disk: list[Path]) -> None:
        super().__init__()
        self.revision, self.from_disk = revision, from_disk
        folder = next(parent for parent in model.parents if parent.is_dir())
        root = _git(folder, "rev-parse", "--show-toplevel")
        if not root:
            help = "name two versions: two files, or one with `--change`, `--with` or `--rules`"
            raise InputError(
                Diagnostic(
                    Code.USAGE,
                    f"`{super().name(model)}` is not in a git repository, so it has no revisions",
                    help=help,
                )
            )
        self.root = Path(os.fsdecode(root.rstrip(b"\r\n"))).resolve()
        commit = (
            None
            if revision.startswith("-")
            else _git(self.root, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        )
        if not commit:
            raise InputError(
                Diagnostic(
                    Code.USAGE,
                    f"git knows no revision `{revision}`",
                    help="`git log --oneline` lists them",
                )
            )
        self.commit = commit.decode().strip()

    def _tracked_as(self, path: Path) -> str | None:
        real = path.parent.resolve() / path.name
        if path in self.from_disk or not real.is_relative_to(self.root):
            return None
        relative = real.relative_to(self.root).as_posix()
        # A virtual environment in the repository holds the library, and git does not.
        is_ignored = _git(self.root, "check-ignore", "--", relative) is not None
        return None if is_ignored else relative

    def fetch(self, path: Path) -> bytes:
        relative = self._tracked_as(path)
        if relative is None:
            return super().fetch(path)
        # `--filters` applies what a checkout would, such as Git LFS.
        content = _git(self.root, "cat-file", "--filters", f"{self.commit}:{relative}")
        if content is None:
            raise FileNotFoundError(path)
        return content

    def name(self, path: Path) -> str:
        return f"{super().name(path)}@{self.revision}"

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        message = f"there is no file `{super().name(path)}` at revision `{self.revision}`"
        return Diagnostic(Code.FILE, message, named_at)
