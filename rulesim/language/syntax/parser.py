"""Parses the text of a rules file into declarations and syntax errors, with lark's LALR parser.

Each declaration is parsed alone. One that fails is left out, and the words in it are remembered, so
that the checker does not report their absence as a second error.

Few words are reserved. Tokens are fed to the parser one at a time, so that a keyword can be turned
into a name where the keyword makes no sense. Other modules get here through `parse_cache.py`.
"""

import io
import zlib
from functools import cache

import lark
from lark import Lark, Token
from lark.exceptions import UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from rulesim.cache import digest, recall, remember
from rulesim.diagnostics import MOST_ERRORS, Code, Diagnostic, InputError, Source
from rulesim.language.syntax import nodes as syntax
from rulesim.language.syntax.errors import RESERVED, explain_syntax_error
from rulesim.language.syntax.indentation import (
    CLOSERS,
    TAB_WIDTHS,
    Line,
    span_of,
    split_declarations,
    with_blocks,
)
from rulesim.language.syntax.tree_builder import TreeBuilder
from rulesim.locations import BUILT_GRAMMAR, GRAMMAR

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


def parser_stamp() -> bytes:
    """Return the first line of a built parser: the grammar's digest, and lark's version."""
    grammar = digest(GRAMMAR.read_text(encoding="utf-8").encode())
    return f"{grammar.hex()} {lark.__version__}\n".encode()


def built_parser() -> bytes:
    """Build the parser's tables, and return them after their stamp."""
    grammar, saved = GRAMMAR.read_text(encoding="utf-8"), io.BytesIO()
    starts = ["start", "noise"]
    Lark(grammar, start=starts, parser="lalr", lexer="basic", propagate_positions=True).save(saved)
    return parser_stamp() + zlib.compress(saved.getvalue())


@cache
def _lark() -> Lark:
    """Return the parser that comes with rulesim, or if that is for another lark, a cached one.

    Lark's own cache is not used: it is not written atomically, and a damaged file goes unnoticed.
    """
    stamp, built = parser_stamp(), BUILT_GRAMMAR.read_bytes()
    if not built.startswith(stamp):
        name = f"{digest(stamp).hex()}.grammar"
        built = recall(name) or remember(name, built_parser())
    return Lark.load(io.BytesIO(zlib.decompress(built[len(stamp) :])))


def parse(source: Source) -> syntax.ParsedFile:
    """Return a file's declarations and syntax errors. Stop early after too many errors."""
    file = syntax.ParsedFile()
    lexer = _lark().parse_interactive(source.text, "start").lexer_thread
    for lines in split_declarations(source, lexer.lex(None)):  # type: ignore[no-untyped-call]
        try:
            file.declarations.append(_parse_declaration(source, lines))
        except InputError as error:
            file.errors += error.diagnostics
            file.unreadable_words.update(str(t) for line in lines for t in line.tokens)
            if len(file.errors) >= MOST_ERRORS:
                file.is_whole = False
                break
    return file


def _parse_declaration(source: Source, lines: list[Line]) -> syntax.Declaration:
    """Parse the lines of one declaration, or raise `InputError`.

    Where tabs and spaces are mixed, each usual tab width is tried. The widths that parse must all
    give the same tree.
    """
    margins = "".join(line.margin for line in lines)
    if "\t" not in margins or not margins.strip("\t"):
        return _parse_with(source, lines, TAB_WIDTHS[0])
    readings, failures = {}, []
    for width in TAB_WIDTHS:
        try:
            reading = _parse_with(source, lines, width)
            readings[syntax.shape(reading)] = reading
        except InputError as error:
            failures.append(error)
    if not readings:
        raise failures[0]
    if len(readings) > 1:
        first = next(line for line in lines if "\t" in line.margin).tokens[0]
        message = "this block mixes tabs and spaces, and its meaning depends on how wide a tab is"
        help = "indent it with spaces only"
        raise InputError(Diagnostic(Code.INDENTATION, message, span_of(source, first), help=help))
    return next(iter(readings.values()))


def _parse_with(source: Source, lines: list[Line], tab_width: int) -> syntax.Declaration:
    """Parse the lines of one declaration with one tab width, or raise `InputError`."""
    parser, fed = _lark().parse_interactive(start="start"), list[Token]()
    for token, line, index in with_blocks(source, lines, tab_width):
        if token.type != "NAME" and token.isidentifier() and _is_name(parser, line, index):
            token = token.update("NAME")
        try:
            tree = parser.feed_token(token)
        except UnexpectedToken:
            raise InputError(
                explain_syntax_error(source, token, line, index, _acceptable_after(fed))
            ) from None
        fed.append(token)
    docs = {line.tokens[0].start_pos or 0: line.doc for line in lines if line.doc}
    declaration: syntax.Declaration = TreeBuilder(source, docs).build(tree)
    return declaration


def _acceptable_after(tokens: list[Token]) -> set[str]:
    """Return the types of token that may follow these tokens.

    They are parsed again because the parser's own error lists too many: LALR merges states that
    look alike.
    """
    parser = _lark().parse_interactive(start="start")
    for token in tokens:
        parser.feed_token(token)
    acceptable: set[str] = parser.accepts()  # type: ignore[no-untyped-call]
    return acceptable


def _is_name(parser: InteractiveParser, line: Line, index: int) -> bool:
    """Return whether the keyword at that index of the line is used here as an ordinary name."""
    word = line.tokens[index]
    choices = parser.choices()  # type: ignore[no-untyped-call]
    if word in RESERVED or "NAME" not in choices:
        return False
    if word.type not in choices:
        return True
    after = line.tokens[index + 1] if index + 1 < len(line.tokens) else ""
    if word == "match":
        return line.tokens[-1] != ":" or after in (":", ",")
    if word in ("spawn", "raise", "cancel"):
        return not _is_plain_word(after)
    if word == "using":
        # No other statement that can start with a name has a `:` outside brackets.
        opens_block = ":" in _outside_brackets(line.tokens[index:])
        return after in _AFTER_A_NAME - {"["} or not (opens_block or _is_plain_word(after))
    if word == "wait":
        return _is_wait_a_name(line.tokens, index)
    if after == "[" and word in ("expect", "log", "give"):
        # `log [1, 2]` logs a list, but `log[0] = 1` assigns to an item of a list named `log`.
        return _assigns(line.tokens[index:])
    return after in _AFTER_A_NAME


def _is_plain_word(token: str) -> bool:
    return token.isidentifier() and token not in RESERVED


def _is_wait_a_name(tokens: list[Token], index: int) -> bool:
    """Return whether the `wait` at that index is a name, where a statement or a value may start.

    `wait(…)` alone is parsed as a call. The checker makes it a wait if there is no such function.
    """
    after = tokens[index + 1] if index + 1 < len(tokens) else None
    if after is None or after == "for":
        return after is None
    if index > 0 and tokens[index - 1] != ":":
        return True
    if after not in ("(", "["):
        return after in _AFTER_A_NAME
    rest = _outside_brackets(tokens[index + 1 :])
    is_attached = after.start_pos == tokens[index].end_pos
    is_call = after == "(" and not rest
    return is_call or _assigns(rest) or (is_attached and (not rest or rest[0] in (".", "?.")))


def _outside_brackets(tokens: list[Token]) -> list[Token]:
    """Return the tokens without the brackets and all that is in them."""
    depth, outside = 0, []
    for token in tokens:
        if token in CLOSERS:
            depth += 1
        elif token in CLOSERS.values():
            depth -= 1
        elif depth == 0:
            outside.append(token)
    return outside


def _assigns(tokens: list[Token]) -> bool:
    """Return whether the tokens hold `=`, `+=` or the like outside all brackets."""
    return any(token.type in ("EQUALS", "UPDATE") for token in _outside_brackets(tokens))
