"""Caches the syntax trees of rules files, in memory and on disk.

Importing lark and loading the grammar would slow the start of every command. So the parser is
imported only when a file is not in the cache, as after an edit. An entry is valid for one text of
the file and one version of the grammar and of this package's code. After an edit, most of it is
used again.
"""

import sys
from functools import lru_cache
from pathlib import Path

from rulesim import diagnostics
from rulesim.cache import code_digest, kept
from rulesim.diagnostics import Source
from rulesim.language.syntax.nodes import ParsedFile
from rulesim.locations import GRAMMAR

# Once the parser is loaded, a text with fewer characters is parsed as quickly as it is read back.
_MIN_CACHED_LENGTH = 500


def parsed(source: Source) -> ParsedFile:
    """Return a file's declarations and syntax errors. The result is shared: do not change it."""
    return _recall_or_parse(source.path, source.name, source.text)


@lru_cache(maxsize=64)
def _recall_or_parse(path: Path, name: str, text: str) -> ParsedFile:
    def parse() -> ParsedFile:
        from rulesim.language.syntax import parser

        return parser.parse(Source(path, name, text))

    def reparse(earlier: ParsedFile) -> ParsedFile:
        from rulesim.language.syntax import reparsing

        return reparsing.reparse(Source(path, name, text), earlier)

    if len(text) < _MIN_CACHED_LENGTH and sys.modules.get("lark"):
        return parse()
    code = code_digest(Path(__file__).parent, Path(diagnostics.__file__), GRAMMAR)
    return kept(f"syntax of {path}", ascii((name, text)).encode(), parse, reparse, code)
