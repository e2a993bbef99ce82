"""Writes the commands that rulesim suggests, so that a user can paste them into a shell."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path


def command_of(words: Sequence[str], program: str = "rulesim") -> str:
    """Return a command that is quoted for pasting into this platform's shell.

    On Windows it uses double quotes, which suit both cmd and PowerShell.
    """
    if os.name != "nt":
        return shlex.join([program, *words])
    # Every shell there takes a forward slash, and Git Bash drops a backslash.
    words = [
        Path(word).as_posix() if "\\" in word and os.path.exists(word) else word for word in words
    ]
    plain = re.compile(r"[\w.:/\\=+-]+")
    quoted = (w if plain.fullmatch(w) else '"' + w.replace('"', '""') + '"' for w in words)
    return " ".join([program, *quoted])
