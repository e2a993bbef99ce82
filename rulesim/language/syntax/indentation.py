"""Groups a file's tokens into lines and declarations, and marks where blocks begin and end.

The lexer's tokens go in. `split_declarations` gives the lines of each declaration, and
`with_blocks` turns those lines into the tokens that the parser is fed, adding `_INDENT` and
`_DEDENT` as Python's tokenizer does.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lark import Token

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span

# The words with which a declaration may start.
OPENING_WORDS = frozenset(
    [
        "use",
        "disable",
        "override",
        "space",
        "phases",
        "param",
        "const",
        "var",
        "enum",
        "table",
        "component",
        "kind",
        "link",
        "cells",
        "event",
        "behavior",
        "fn",
        "rule",
        "on",
        "setup",
        "player",
        "metric",
        "invariant",
        "stop",
        "show",
        "test",
    ]
)
# A table for `str.translate` that drops zero-width spaces, byte order marks and form feeds.
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF, 0x0C])
# Each opening bracket, and the one that closes it.
CLOSERS = {"(": ")", "[": "]"}
# The widths that editors give a tab. The first is used where they all give the same blocks.
TAB_WIDTHS = (4, 8, 2)


def span_of(source: Source, token: Token) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


@dataclass
class Line:
    """A logical line: one line of the file, or several that an open bracket joins."""

    # The white space before its first token.
    margin: str
    # The text of the `##` comments above it.
    doc: str
    tokens: list[Token] = field(default_factory=list)
    # The opening brackets that it has not closed.
    unclosed: list[Token] = field(default_factory=list)

    def indent(self, tab_width: int) -> int:
        return len(self.margin.expandtabs(tab_width))


def _lines(source: Source, tokens: Iterable[Token]) -> Iterator[Line]:
    """Yield the logical lines, without comments or blank lines."""
    line: Line | None = None
    doc: list[str] = []
    for token in tokens:
        if token.type == "COMMENT":
            if line is None and token.startswith("##"):
                doc.append(token.lstrip("#").strip())
            continue
        if token.type == "_NEWLINE":
            if line and not line.unclosed:
                yield line
                line = None
            continue
        # A forgotten bracket must not swallow the declarations after it.
        if line and token.column == 1 and _opens_declaration(source, token):
            yield line
            line = None
        if line is None:
            margin = source.lines[(token.line or 1) - 1][: (token.column or 1) - 1]
            line, doc = Line(margin.translate(_INVISIBLE), " ".join(doc)), []
        line.tokens.append(token)
        if token in CLOSERS:
            line.unclosed.append(token)
        elif token in CLOSERS.values() and line.unclosed:
            line.unclosed.pop()
    if line:
        yield line


def _opens_declaration(source: Source, token: Token) -> bool:
    """Return whether a token at the left margin looks like the start of a declaration."""
    after = source.lines[(token.line or 1) - 1][len(token) :].lstrip(" ")[:1]
    return token in OPENING_WORDS and (after.isalnum() or after in ('"', ":"))


def split_declarations(source: Source, tokens: Iterable[Token]) -> list[list[Line]]:
    """Return the lines of each declaration: one at the left margin, and those indented below it."""
    groups: list[list[Line]] = []
    for line in _lines(source, tokens):
        if not line.margin or not groups:
            groups.append([])
        groups[-1].append(line)
    return groups


def _marker(kind: str, at: Token) -> Token:
    """Return an empty token of that kind, placed at the end of the token `at`."""
    end = at.end_pos
    return Token(kind, "", end, at.end_line, at.end_column, at.end_line, at.end_column, end)


def with_blocks(
    source: Source, lines: list[Line], tab_width: int
) -> Iterator[tuple[Token, Line, int]]:
    """Yield the tokens of one declaration, with markers for line ends, blocks and its own end.

    Each token comes with its line and its index in that line. Raise `InputError` for a line whose
    indentation matches no open block.
    """
    levels = [0]
    last = lines[0].tokens[0]
    for line in lines:
        indent = line.indent(tab_width)
        if indent > levels[-1]:
            levels.append(indent)
            yield _marker("_INDENT", last), line, 0
        while indent < levels[-1]:
            levels.pop()
            if indent > levels[-1]:
                raise InputError(
                    Diagnostic(
                        Code.INDENTATION,
                        "this line does not line up with any line above it",
                        span_of(source, line.tokens[0]),
                        help="give the lines of one block the same indentation",
                    )
                )
            yield _marker("_DEDENT", last), line, 0
        for index, token in enumerate(line.tokens):
            yield token, line, index
        last = line.tokens[-1]
        yield _marker("_NEWLINE", last), line, len(line.tokens)
    for _ in levels[1:]:
        yield _marker("_DEDENT", last), lines[-1], len(lines[-1].tokens)
    yield _marker("$END", last), lines[-1], len(lines[-1].tokens)
