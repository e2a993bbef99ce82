"""Parsing: a file's text in, its declarations and its syntax errors out.

Each declaration is parsed alone. One that fails is left out, and the words in it are remembered,
so that the checker does not report their absence as a second mistake.
"""

from dataclasses import dataclass, field
from functools import cache

from lark import Lark
from lark.exceptions import UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from rulesim.diagnostics import Diagnostic, InputError, Source
from rulesim.language import syntax
from rulesim.language.builder import Builder
from rulesim.language.lines import Line, declarations, with_blocks
from rulesim.language.syntax_errors import RESERVED, explain
from rulesim.locations import GRAMMAR, cache_folder

# Where a word could be a keyword or a name, one of these after it makes it a name.
_AFTER_A_NAME = frozenset(
    [
        "=",
        "+=",
        "-=",
        "*=",
        "/=",
        ".",
        "?.",
        "[",
        ":",
        ",",
        ")",
        "]",
        "~",
        "==",
        "!=",
        "<",
        "<=",
        ">",
        ">=",
        "*",
        "/",
    ]
)


@dataclass
class ParsedFile:
    declarations: list[syntax.Declaration] = field(default_factory=list)
    mistakes: list[Diagnostic] = field(default_factory=list)
    unreadable_words: set[str] = field(default_factory=set)


@cache
def _lark() -> Lark:
    folder = cache_folder()
    return Lark(
        GRAMMAR.read_text(encoding="utf-8"),
        start=["start", "noise"],
        parser="lalr",
        lexer="basic",
        propagate_positions=True,
        cache=str(folder / "grammar.cache") if folder else False,
    )


def parse(source: Source) -> ParsedFile:
    parsed = ParsedFile()
    lexer = _lark().parse_interactive(source.text, "start").lexer_thread
    for lines in declarations(source, lexer.lex(None)):  # type: ignore[no-untyped-call]
        try:
            parsed.declarations.append(_parse_declaration(source, lines))
        except InputError as error:
            parsed.mistakes += error.diagnostics
            parsed.unreadable_words.update(str(t) for line in lines for t in line.tokens)
    return parsed


def _parse_declaration(source: Source, lines: list[Line]) -> syntax.Declaration:
    parser = _lark().parse_interactive(start="start")
    for token, line, place in with_blocks(source, lines):
        if token.type != "NAME" and token.isidentifier() and _is_name(parser, line, place):
            token = token.update("NAME")
        try:
            tree = parser.feed_token(token)
        except UnexpectedToken as error:
            raise InputError(explain(source, token, line, place, set(error.expected))) from None
    docs = {line.tokens[0].start_pos or 0: line.doc for line in lines if line.doc}
    declaration: syntax.Declaration = Builder(source, docs).build(tree)
    return declaration


def _is_name(parser: InteractiveParser, line: Line, place: int) -> bool:
    """Whether a word that the grammar quotes somewhere is just a name here."""
    word = line.tokens[place]
    choices = parser.choices()  # type: ignore[no-untyped-call]
    if word in RESERVED or "NAME" not in choices:
        return False
    if word.type not in choices:
        return True
    after = line.tokens[place + 1] if place + 1 < len(line.tokens) else ""
    if word in ("spawn", "raise"):
        return not after.isidentifier() or after in RESERVED
    return after in _AFTER_A_NAME
