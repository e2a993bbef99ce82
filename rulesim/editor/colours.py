"""Colours rules with semantic tokens, for editors that cannot read a TextMate grammar."""

from collections.abc import Callable, Iterator

from pygments.token import Comment, Keyword, Name, Number, Operator, String

from rulesim.editor.lexer import RulesLexer

# The protocol's name for each type of token, the most specific first.
_TOKEN_TYPES = [
    (Comment, "comment"),
    (String, "string"),
    (Number, "number"),
    (Keyword.Type, "type"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Operator, "operator"),
    (Name.Builtin, "keyword"),
    (Name.Class, "type"),
    (Name.Function, "function"),
]
LEGEND = list(dict.fromkeys(name for _, name in _TOKEN_TYPES))


def semantic_tokens(text: str, length_of: Callable[[str], int]) -> Iterator[int]:
    """Yield the tokens of a text as the Language Server Protocol encodes them.

    Each is five numbers: its line and column relative to the token before, its length, its index in
    `LEGEND`, and 0 for no modifiers. `length_of` measures text in the editor's units.
    """
    line = column = last_line = last_column = 0
    for _, token, piece in RulesLexer().get_tokens_unprocessed(text):
        if sort := next((name for each, name in _TOKEN_TYPES if token in each), None):
            onward = column - last_column if line == last_line else column
            yield from (line - last_line, onward, length_of(piece), LEGEND.index(sort), 0)
            last_line, last_column = line, column
        line, column = (line + 1, 0) if piece == "\n" else (line, column + length_of(piece))
