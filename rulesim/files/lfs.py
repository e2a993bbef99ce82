"""Recognises the pointers that Git LFS keeps in place of files, and gets the files from them.

Git LFS (Large File Storage) keeps a file's content outside the repository. What git holds, and what
a checkout has until the content is fetched, is a pointer: a few lines of text with a hash.
"""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.files.git import GitError, git

# The second address is that of the first releases, whose pointers Git LFS still reads.
_POINTER = re.compile(rb"(\xef\xbb\xbf)?\s*version https://(git-lfs|hawser)\.github\.com/spec/")
_MOST_POINTER_BYTES = 1024
# With these options, git leaves a pointer as it is.
WITHOUT_LFS = (
    *("-c", "filter.lfs.process="),
    *("-c", "filter.lfs.smudge="),
    *("-c", "filter.lfs.required=false"),
)


class NotFetched(OSError):
    """A file on the disk is only a pointer."""


def is_pointer(data: bytes) -> bool:
    """Tell whether a file's bytes are a pointer."""
    return bool(_POINTER.match(data))


def holds_pointer(path: Path) -> bool:
    """Return whether there is a readable file here, and it is a pointer."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return is_pointer(file.read(_MOST_POINTER_BYTES))
    return False


def not_fetched(name: str, named_at: Span | None = None) -> Diagnostic:
    """Return the error for a file on the disk that is only a pointer."""
    return Diagnostic(
        Code.FILE,
        f"`{name}` is a Git LFS pointer: its content has not been fetched",
        named_at,
        help="fetch it with `git lfs install` and `git lfs pull`; in GitHub Actions, check out "
        "with `lfs: true`",
    )


def content_of(pointer: bytes, root: Path, name: str) -> bytes:
    """Return the file that a pointer stands for. Git LFS downloads it if the repository lacks it.

    Raises `OSError`, with the reason and the remedy, if it cannot be fetched.
    """
    try:
        # Git LFS installs its hooks whenever it runs, so it is given a folder to throw away.
        with tempfile.TemporaryDirectory() as hooks:
            # The user's choice of files to leave out of a checkout does not apply here.
            return git(
                root,
                *("-c", f"core.hooksPath={hooks}"),
                *("-c", "lfs.fetchinclude="),
                *("-c", "lfs.fetchexclude="),
                *("-c", "lfs.skipdownloaderrors=false"),
                *("lfs", "smudge", "--", name),
                stdin=pointer,
                GIT_LFS_SKIP_SMUDGE="0",
                GIT_LFS_SKIP_DOWNLOAD_ERRORS="0",
            )
    except GitError as error:
        if "'lfs' is not a git command" in str(error):
            raise OSError(
                "it is stored in Git LFS, which is not installed; install git-lfs"
            ) from None
        raise OSError(
            "it is stored in Git LFS, and its content is not in this clone and could not be "
            f"downloaded; fetch it with `git lfs fetch --all`, from a remote that has it ({error})"
        ) from None
