"""Finds the files that come with rulesim: the grammar, the rules and the scenarios."""

import hashlib
from functools import cache
from pathlib import Path

from rulesim.version import __version__

PACKAGE = Path(__file__).resolve().parent
# A wheel holds the data folders inside the package; a checkout holds them beside it.
BUNDLED = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent
GRAMMAR = BUNDLED / "grammar" / "rules.lark"
# The parser's tables, which `make grammar` builds.
BUILT_GRAMMAR = BUNDLED / "grammar" / "rules.parser"
EDITOR_GRAMMAR = BUNDLED / "grammar" / "vscode" / "rules.tmLanguage.json"
RULES = BUNDLED / "rules"
SCENARIOS = BUNDLED / "scenarios"


def bundled_scenarios() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in SCENARIOS.glob("*.toml")))


@cache
def build() -> str:
    """Return the version with a hash of the code, since two checkouts may give other numbers."""
    digest = hashlib.blake2b(digest_size=4)
    for name in sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")):
        digest.update((PACKAGE / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{digest.hexdigest()}"
