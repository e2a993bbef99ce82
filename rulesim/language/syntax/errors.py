"""Explains a syntax error to the author of the rules.

When the parser rejects a token, `explain_syntax_error` looks for the likeliest cause: a form from
another language, a stray symbol, an unclosed bracket, bad indentation, a wrong first word, or
another common error. If it finds none, it lists what could have stood there.

Throughout, `token` is the rejected token, `index` is its position in `line`, and `expected` holds
the types of token that the parser would have taken. The markers for the end of a line or block are
tokens with no text, and so are false.
"""

from lark import Token

from rulesim.diagnostics import Code, Diagnostic, Source, Span, closest, listed
from rulesim.language.syntax.foreign_hints import find_hint
from rulesim.language.syntax.indentation import CLOSERS, OPENING_WORDS, Line, span_of

# The words that can never be a name.
RESERVED = frozenset(
    [
        "and",
        "break",
        "continue",
        "elif",
        "else",
        "false",
        "for",
        "if",
        "in",
        "let",
        "none",
        "not",
        "or",
        "return",
        "true",
        "while",
    ]
)
# The first words of the lines that must end with `:`.
_BLOCK_WORDS = ("if", "elif", "else", "for", "while", "rule", "on", "fn", "setup", "test")
# The words to suggest for a misspelt start of a statement.
_STATEMENT_WORDS = [
    "attach",
    "cancel",
    "destroy",
    "detach",
    "expect",
    "give",
    "let",
    "log",
    "raise",
    "return",
    "send",
    "spawn",
    "using",
    "wait",
    "while",
]

# The next three tables map what other languages write to a piece of advice, and to the text that
# should replace it, if a simple replacement will do.
_FOREIGN_SYMBOLS: dict[str, tuple[str, str | None]] = {
    "&&": ("write `and`", "and"),
    "&": ("write `and`", "and"),
    "||": ("write `or`", "or"),
    "|": ("write `or`", "or"),
    "!": ("write `not`", "not "),
    "%": (
        "write `mod` for a remainder; a percentage has no space before the `%`, as in `20%`",
        "mod",
    ),
    "**": ("write `pow(x, y)`", None),
    "^": ("write `pow(x, y)`", None),
    "//": ("a comment starts with `#`; to divide and round down, write `div`", None),
    "/*": ("a comment starts with `#`, and runs to the end of the line", None),
    ";": ("end a statement by ending its line; a comment starts with `#`", None),
    "--": ("a comment starts with `#`; to count down, write `-= 1`", None),
    "++": ("write `+= 1`", " += 1"),
    "===": ("write `==`", "=="),
    "!==": ("write `!=`", "!="),
    "<>": ("write `!=`", "!="),
    "~=": ("write `!=`", "!="),
    "=>": ("write `>=`", ">="),
    ":=": ("write `=`", "="),
    "{": ("a block starts with `:`, and its lines are indented", None),
    "}": ("a block ends where its indentation ends", None),
    "'": ('put text in double quotes, as in "text"', None),
    '"': ('close the text with `"` on the same line', None),
    "\\": ("a line continues inside brackets, so put ( ) around the expression", None),
    "×": ("write `*`", "*"),
    "−": ("write a plain `-`", "-"),
    "–": ("write a plain `-`", "-"),
    **dict.fromkeys("“”‘’", ('write a straight `"`', '"')),
}
_FOREIGN_DECLARATION_WORDS: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(("def", "function", "func"), ("write `fn`", "fn")),
    **dict.fromkeys(("class", "struct", "agent", "entity", "breed"), ("write `kind`", "kind")),
    **dict.fromkeys(("import", "include", "require"), ('write `use "file"`', None)),
    **dict.fromkeys(("global", "globals"), ("write `var`", "var")),
    "let": ("outside a rule, name a value with `const`, `param` or `var`", None),
}
_FOREIGN_STATEMENT_WORDS: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(("var", "const", "local", "int", "float"), ("write `let`", "let")),
    **dict.fromkeys(("elseif", "elsif"), ("write `elif`", "elif")),
    "print": ("write `log`", "log"),
    "assert": ("write `expect` in a test, or declare an `invariant`", None),
    "set": ("write `name = value`", None),
    "ask": ("write `for x in Kind:`, or a rule for that kind", None),
}
_TOKEN_DESCRIPTIONS = {
    "NAME": "a name",
    "STRING": "text in double quotes",
    "_NEWLINE": "the end of the line",
    "COLON": "`:`",
    "COMMA": "`,`",
    "EQUALS": "`=`",
    "LPAR": "`(`",
    "RPAR": "`)`",
    "RSQB": "`]`",
}
# These could follow any value, so listing them as expected would not help.
_OPERATORS = frozenset({"AND", "OR", "IF", "ELSE", "IN", "NOT", "DIV", "MOD"})
_SYMBOL_TOKENS = frozenset(
    {"PLUS", "MINUS", "TIMES", "UPDATE", "COMPARE", "DOT", "LSQB", "QMARK", "TILDE"}
)


def explain_syntax_error(
    source: Source, token: Token, line: Line, index: int, expected: set[str]
) -> Diagnostic:
    """Return the diagnostic for a token that the parser has rejected."""
    span = span_of(source, token)
    whole = Span(source, line.tokens[0].start_pos or 0, line.tokens[-1].end_pos or 0)
    is_of_this_line = token.type not in ("_INDENT", "_DEDENT", "$END") and not line.unclosed
    expects_a_field = index == 1 and expected == {"COLON"}
    if is_of_this_line and (hint := find_hint(whole, expects_a_field)):
        return hint
    if token.type in ("FOREIGN", "STRAY", "PERCENT"):
        advice, fix = _FOREIGN_SYMBOLS.get(token, ("", None))
        shown = f"`{token}`" if token.isprintable() else f"the character U+{ord(token):04X}"
        message = "this text is never closed" if token == '"' else f"{shown} has no meaning here"
        return Diagnostic(Code.SYNTAX, message, span, help=advice, fix=fix)
    if line.unclosed and (
        not token
        or (token == ":" and index == len(line.tokens) - 1)
        or token.line != line.unclosed[-1].line
    ):
        bracket = line.unclosed[-1]
        help = f"close it with `{CLOSERS[bracket]}`"
        return Diagnostic(
            Code.SYNTAX, f"this `{bracket}` is never closed", span_of(source, bracket), help=help
        )
    return (
        _bad_block(source, token, line, expected)
        or _bad_opening(source, line, index)
        or _common_error(source, token, line, index, expected)
        or _unexpected(span, token, expected)
    )


def _bad_block(source: Source, token: Token, line: Line, expected: set[str]) -> Diagnostic | None:
    """Return the diagnostic for an indented block that is unexpected or missing, or None."""
    first = span_of(source, line.tokens[0])
    if token.type == "_INDENT" and "$END" in expected and _lacks_colon(span_of(source, token)):
        message = "this line needs a `:` at its end"
        return Diagnostic(Code.SYNTAX, message, span_of(source, token), help="add it", fix=":")
    if token.type == "_INDENT":
        help = "line it up with the line above, or end that line with `:` to open a block"
        return Diagnostic(
            Code.INDENTATION, "this line is indented, but no block is open", first, help=help
        )
    if "_INDENT" in expected:
        span = first if token else span_of(source, token)
        return Diagnostic(
            Code.INDENTATION,
            "an indented block must follow the `:`",
            span,
            help="indent the lines that belong to it",
        )
    return None


def _lacks_colon(end: Span) -> bool:
    """Return whether the line that ends here opens a declaration with fields, but has no `:`."""
    words = end.source.lines[end.line - 1].removeprefix("override ").split()
    has_fields = words[0] in ("kind", "link", "component", "cells", "event", "behavior")
    return has_fields and ":" not in "".join(words)


def _bad_opening(source: Source, line: Line, index: int) -> Diagnostic | None:
    """Return the diagnostic for a line whose first word starts nothing valid there, or None."""
    word = line.tokens[0]
    span = span_of(source, word)
    if not line.margin and index == 0:
        advice, fix = _FOREIGN_DECLARATION_WORDS.get(word, ("", None))
        if not advice and (fix := closest(word, OPENING_WORDS)):
            advice = f"write `{fix}`"
        if line.tokens[1:2] == ["="]:
            advice, fix = "declare it with `param`, `const` or `var`", f"param {word}"
        notes = [] if advice else [f"a declaration starts with one of: {listed(OPENING_WORDS, 99)}"]
        advice = advice or "a statement belongs inside a rule or `setup:`, indented"
        message = f"a declaration cannot start with `{word}`"
        return Diagnostic(Code.SYNTAX, message, span, notes=notes, help=advice, fix=fix)
    if line.margin and index == 0 and word in ("else", "elif"):
        help = "line it up with its `if`"
        return Diagnostic(Code.INDENTATION, f"this `{word}` has no `if`", span, help=help)
    if line.margin and index == 1 and len(line.tokens) > 1 and line.tokens[1].isidentifier():
        advice, fix = _FOREIGN_STATEMENT_WORDS.get(word, ("", None))
        if not advice and word in OPENING_WORDS - {"rule", "on"}:
            advice = "a declaration starts at the left margin"
        if not advice and word not in RESERVED and (fix := closest(word, _STATEMENT_WORDS)):
            advice = f"write `{fix}`"
        if advice:
            return Diagnostic(
                Code.SYNTAX, f"a statement cannot start with `{word}`", span, help=advice, fix=fix
            )
    return None


def _common_error(
    source: Source, token: Token, line: Line, index: int, expected: set[str]
) -> Diagnostic | None:
    """Return the diagnostic for a common error, such as a missing `:` or `=` for `==`, or None."""
    span = span_of(source, token)
    before = line.tokens[index - 1] if index else ""
    if token.type == "_NEWLINE" and "COLON" in expected and line.tokens[0] in _BLOCK_WORDS:
        return Diagnostic(
            Code.SYNTAX, "this line needs a `:` at its end", span, help="add it", fix=":"
        )
    if token in ("then", "do") and "COLON" in expected:
        return Diagnostic(
            Code.SYNTAX, f"a block starts with `:`, not `{token}`", span, help="write `:`", fix=":"
        )
    earlier = line.tokens[:index]
    if advice := _error_in_context(token, earlier, expected):
        return Diagnostic(Code.SYNTAX, advice[0], span, help=advice[1])
    if token == "=" and not {"if", "elif", "while", "where", "when", "expect"}.isdisjoint(earlier):
        return Diagnostic(
            Code.SYNTAX, "`=` assigns, and cannot compare", span, help="write `==`", fix="=="
        )
    if token == "is":
        return Diagnostic(
            Code.SYNTAX,
            "there is no `is`",
            span,
            help="compare with `==`; for a kind, write `exists(Wolf(e))`",
        )
    if token == "if" and before == "else":
        return Diagnostic(Code.SYNTAX, "there is no `else if`", span, help="write `elif`")
    if before.endswith("%") and token.type in ("NUMBER", "NAME"):
        return Diagnostic(
            Code.SYNTAX, f"`{before}` is a percentage", span, help="write `mod` for a remainder"
        )
    digit_before = index > 1 and before == "." and line.tokens[index - 2].type == "NUMBER"
    if digit_before or (token == "." and source.text[span.end : span.end + 1].isdigit()):
        return Diagnostic(
            Code.SYNTAX,
            "a decimal point needs a digit on both sides",
            span,
            help="write `0.5` or `5.0`",
        )
    if before in ("spawn", "raise") and token.isidentifier():
        message = f"`{before}` cannot be part of a larger expression"
        return Diagnostic(Code.SYNTAX, message, span, help=f"write `let x = {before} …` first")
    if token in RESERVED and "NAME" in expected and "NUMBER" not in expected:
        return Diagnostic(
            Code.SYNTAX,
            f"`{token}` is a reserved word, and cannot be a name",
            span,
            help="choose another name",
        )
    if token == "if" or (
        "ELSE" in expected and "IF" not in expected and "_NEWLINE" not in expected
    ):
        help = "write `a if condition else b`; a query filters with `where`"
        return Diagnostic(Code.SYNTAX, "this `if` has no `else`", span, help=help)
    if index == 1 and line.margin and expected == {"COLON"}:
        return Diagnostic(
            Code.SYNTAX,
            f"the field `{before}` needs a type",
            span,
            help=f"write `{before}: float`, or another type",
        )
    return None


def _error_in_context(
    token: Token, earlier: list[Token], expected: set[str]
) -> tuple[str, str] | None:
    """Return the message and help for a error that the line's earlier tokens reveal, or None."""
    first = earlier[0] if earlier else ""
    unclosed = sum(each == "(" for each in earlier) > sum(each == ")" for each in earlier)
    if first == "rule" and len(earlier) == 1 and token in ("for", "in", ":"):
        return "this rule needs a name", "write `rule NAME for Kind:`"
    if first in ("rule", "on") and token == "if":
        return "a rule's or a hook's condition starts with `where`", "replace `if` with `where`"
    if first == "fn" and unclosed and expected == {"COLON"}:
        return (
            f"the parameter `{earlier[-1]}` needs a type",
            f"write `{earlier[-1]}: float`, or another type",
        )
    if first == "fn" and unclosed and token == "->":
        return "a `)` is missing before `->`", "add it after the last parameter"
    if token == ":" and unclosed and len(earlier) > 2 and earlier[-2] in ("(", ","):
        return "an argument is named with `=`", f"write `{earlier[-1]} = …`"
    if token == ".." and first != "param":
        return (
            "`..` is only for the range of a param",
            "write `range(from, to)`, which stops before `to`",
        )
    if token == "?":
        return "there is no `? :`", "write `a if condition else b`"
    if token in ("tick", "ticks") and earlier and earlier[-1].type == "NUMBER":
        return "a duration cannot be in ticks", f"write `{earlier[-1]} * dt` for that many ticks"
    if token == "if" and "for" in earlier[1:]:
        return "a query filters with `where`", "replace `if` with `where`"
    return None


def _unexpected(span: Span, token: Token, expected: set[str]) -> Diagnostic:
    """Return the general diagnostic, which lists what was expected if the choices are few."""
    found = f"`{token}`" if token else "the end of the line"
    if "NUMBER" in expected:
        help = "write a number, a name or an expression here"
        return Diagnostic(Code.SYNTAX, f"expected a value, but found {found}", span, help=help)
    is_after_a_value = "TIMES" in expected
    if is_after_a_value:
        expected = expected - _OPERATORS - {"LPAR"}
    words = {k.lower() for k in expected - _SYMBOL_TOKENS - set(_TOKEN_DESCRIPTIONS) if k.isalpha()}
    options = [f"`{word}`" for word in sorted(words)]
    options += [text for kind, text in _TOKEN_DESCRIPTIONS.items() if kind in expected]
    diagnostic = Diagnostic(Code.SYNTAX, f"{found} was not expected here", span)
    if 0 < len(options) <= 7:
        choice = " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))
        diagnostic.message = f"expected {choice}, but found {found}"
    if guess := closest(token, words):
        diagnostic.help, diagnostic.fix = f"write `{guess}`", guess
    elif is_after_a_value and token.type in ("NAME", "NUMBER", "STRING"):
        diagnostic.help = "is an operator, a comma or a bracket missing before it?"
    return diagnostic
