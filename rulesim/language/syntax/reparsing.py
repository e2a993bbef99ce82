"""Parses an edited file by parsing only the declarations around the edit, and keeping the others.

A declaration starts at the left margin, and is parsed alone. So those before and after an edit keep
their trees, and only their spans move.
"""

from bisect import bisect_right

from rulesim.diagnostics import Source, Span
from rulesim.language.syntax import parser
from rulesim.language.syntax.nodes import Declaration, ParsedFile, walk


def reparse(source: Source, earlier: ParsedFile) -> ParsedFile:
    """Return what `parser.parse` would. The `earlier` tree is reused, and changed in place."""
    old = earlier.declarations
    if earlier.errors or not old:
        return parser.parse(source)
    before, text = old[0].span.source, source.text
    same_start = _common_length(before.text, text)
    same_end = _common_length(before.text[same_start:][::-1], text[same_start:][::-1])
    starts = [before.line_starts[each.span.line - 1] for each in old]
    # A declaration's `##` comment lies above it, and its last lines may be new. So the part that is
    # parsed again has a whole declaration to spare at each end.
    first = max(bisect_right(starts, same_start) - 3, 0)
    last = bisect_right(starts, len(before.text) - same_end) + 1
    growth = len(text) - len(before.text)
    start, end = starts[first] if first else 0, starts[last] + growth if old[last:] else len(text)
    middle = parser.parse(Source(source.path, source.name, text[start:end]))
    if middle.errors or not middle.declarations:
        return parser.parse(source)
    if first:
        middle.declarations[0].doc = old[first].doc
    parts = (old[:first], 0), (middle.declarations, start), (old[last:], growth)
    return ParsedFile([_moved(each, source, offset) for some, offset in parts for each in some])


def _common_length(a: str, b: str) -> int:
    """Return how many characters two texts start with in common."""
    return bisect_right(range(min(len(a), len(b))), False, key=lambda n: a[: n + 1] != b[: n + 1])


def _moved(declaration: Declaration, source: Source, offset: int) -> Declaration:
    """Give every node of a declaration its place in another text, and return the declaration."""
    for node in dict.fromkeys(walk(declaration)):
        node.span = Span(source, node.span.start + offset, node.span.end + offset)
    return declaration
