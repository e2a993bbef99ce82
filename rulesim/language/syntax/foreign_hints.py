"""Recognises syntax from other languages, such as Python, C and NetLogo, and says what to write.

The text of a line that has failed to parse goes in. If it matches one of the patterns here, a
diagnostic comes out. Lines that parse are never tested, so a pattern may be loose.
"""

import re
from dataclasses import dataclass

from rulesim.diagnostics import Code, Diagnostic, Span


@dataclass
class _Hint:
    """A regular expression for one foreign form, and the diagnostic to give for it.

    The pattern's group `at` is the text to point at. `message`, `help` and `fix` are format
    strings, which may use any named group, and `{lower}` for `at` in lower case.
    """

    pattern: str
    message: str
    help: str
    # The text that should replace `at`, if there is one.
    fix: str | None = None


_NAME = r"[^\W\d]\w*"
_COMMENT = "this is not a comment here", "start a comment with `#`, and a doc with `##`"
_COUNTING = "a counting loop uses `range`", "write `for i in range(10):`"
# The first that matches is used.
_HINTS = [
    _Hint(r'^(?P<at>"""|--|;|//)', *_COMMENT),
    _Hint(r"^(?P<at>end)$", "there is no `end`", "remove it: a block ends with its indentation"),
    _Hint(
        r"^(?P<at>to)(-report)? (?P<name>\w+)",
        "a declaration cannot start with `to`",
        "write `setup:`, `rule {name} for Kind:` or `fn {name}():`",
    ),
    _Hint(
        r"^(?P<at>\w+-own)\b", "there is no `-own`", "list fields under `kind Name:` or `cells:`"
    ),
    _Hint(
        r"^(?P<at>If|IF|Else|ELSE|Elif|For|FOR|While|Let|Return|Spawn|Destroy) ?[\w:(]",
        "keywords are written in lower case",
        "write `{lower}`",
        "{lower}",
    ),
    _Hint(
        r" (?P<at>AND|OR|NOT|And|Or|Not|IN|MOD|DIV|WHERE) ",
        "keywords are written in lower case",
        "write `{lower}`",
        "{lower}",
    ),
    _Hint(r"^for (?P<at>\(|\w+ =)", *_COUNTING),
    _Hint(r"^(?P<at>repeat) ", *_COUNTING),
    _Hint(
        r"^wait (?P<at>until|while) ",
        "a process can wait for a duration, an event or a resource, but not for a condition",
        "`send` an event where the condition changes, and `wait for` it; or `wait` in a `while` "
        "loop",
    ),
    _Hint(
        r"^(if|elif|while) (not )?(?P<at>wait for) ",
        "`wait for` returns an event or `none`, so it is not a condition",
        "write `if let e = wait for … within …:`",
    ),
    _Hint(r"^wait (?P<at>for )\d", "`wait for` takes an event", "leave out `for`", ""),
    _Hint(r"^(?P<at>yield|await) ", "there is no `{at}`", "write `wait`, `wait for` or `using`"),
    _Hint(r"^(?P<at>with) .*:$", "there is no `with` block", "for a resource, write `using`"),
    _Hint(
        rf"^(?P<at>acquire|request|seize|release) {_NAME}",
        "there is no `{at}`",
        "write a `using` block, as in `using doctors:`, which takes a unit of a resource and "
        "releases it when the block ends",
    ),
    _Hint(r"^(?P<at>ifelse) ", "there is no `{at}`", "write `if`, `elif` and `else`"),
    _Hint(r"^(?P<at>switch) ", "there is no `{at}`", "write `match`", "match"),
    _Hint(r"^(?P<at>case _):", "there is no `{at}`", "write `else`", "else"),
    _Hint(r"^(?P<at>case ).*:", "there is no `case`", "start with the value, as in `poison:`", ""),
    _Hint(
        rf"^set (?P<at>{_NAME}) [^=]",
        "`set` is only for a test's params",
        "write `{at} = …`, or `{at} += …`",
    ),
    _Hint(
        rf"^(let|param|const) (?P<at>{_NAME}) [\w(]",
        "`=` is missing after `{at}`",
        "add it",
        "{at} =",
    ),
    _Hint(
        rf"^(param|const) {_NAME}(?P<at>:) *[-\d]",
        "a value comes after `=`, and only a type after `:`",
        "write `=`",
        " =",
    ),
    _Hint(
        rf"^let {_NAME}(?P<at>,)", "`let` declares only one name", "write a separate `let` for each"
    ),
    _Hint(
        rf"^((let|param|const|var|kind|metric|rule|fn) )(?P<at>(?P<a>{_NAME})-(?P<b>{_NAME}))",
        "a name cannot contain `-`",
        "write `_`",
        "{a}_{b}",
    ),
    _Hint(rf"\b(?P<at>new) {_NAME}", "there is no `new`", "write `spawn`", "spawn"),
    _Hint(
        rf"\bspawn (?P<at>\d+) (?P<kind>{_NAME})",
        "`spawn` creates one entity at a time",
        "write `for i in range({at}): spawn {kind}`",
    ),
    _Hint(rf"^(?!fn ).*\w(?P<at>->){_NAME}", "a field comes after a `.`", "write `.`", "."),
    _Hint(
        r'\b(?P<at>f)"',
        "values cannot be inserted into text",
        'list them after the text, as in `log "hp", hp`',
    ),
    _Hint(
        r"\b(?P<at>lambda) ",
        "there is no `lambda`",
        "write a query, such as `highest(x.size for x in Kind)`",
    ),
    _Hint(
        r"^fn \w+\((?P<at>self)\b",
        "`self` is not a parameter",
        "leave it out: a function that is declared `for Kind` already has `self`",
    ),
    _Hint(
        rf"= (?P<at>(?P<query>count|sum|mean|any|all) (?P<kind>{_NAME}))$",
        "`{query}` needs brackets",
        "write it like this",
        "{query}({kind})",
    ),
    _Hint(
        rf"\((?P<kind>{_NAME}) (?P<at>with) ",
        "a query filters with `where`, and names its item",
        "write `x in {kind} where x.…`",
    ),
    _Hint(
        r"^(param|const|var|metric) [^(\[]*\b\d+(?P<at>,)\d",
        "a number cannot contain a comma",
        "write `0.5`, or `1_000`",
    ),
    _Hint(
        r"(?P<at>\b(?P<size>\d+(\.\d+)?) (?P<unit>ms|s|min|h|d|w|y|deg))\b",
        "there must be no space between a number and its unit",
        "leave out the space",
        "{size}{unit}",
    ),
    _Hint(
        r"\bspace \S+ (?P<at>[x×,]) ",
        "the width and height of a space are separated by `by`",
        "write `by`",
        "by",
    ),
    _Hint(
        r"^(override )?(?P<at>space) .* by \S+$",
        "this space must say what happens at its edges",
        "end the line with `wrap`, `bounded` or `open`",
    ),
    _Hint(
        r"^set ([^=]*[.\[])?(?P<at>\*)",
        "a test's `set` takes no `*`",
        "write a `set` line for each param or cell",
    ),
    _Hint(r"^enum \w+ (?P<at>[{(\[=])", "an enum's values follow a `:`", "write `enum Name: a, b`"),
    _Hint(
        r"= (?P<at>\{)",
        "there are no dictionaries",
        "declare an enum, and write `[first = 1, second = 2]`",
    ),
    _Hint(
        r"(?<![-+*])(?P<at>[-+*/,]|\band|\bor)$",
        "the line ends after `{at}`",
        "to continue on the next line, put ( ) around the whole expression",
    ),
]
# `float hp`, as C declares a field. It is tried only where a field could stand.
_FIELD = _Hint(
    rf"^(?P<at>(?P<type>{_NAME}) (?P<name>{_NAME}))( =|;|$)",
    "a field's type comes after its name",
    "write it like this",
    "{name}: {type}",
)


def find_hint(line: Span, expects_a_field: bool) -> Diagnostic | None:
    """Return the diagnostic for the first foreign form that the line holds, or None."""
    # Quoted text is masked, so that no pattern matches inside it.
    text = re.sub(r'"[^"]+"', lambda quoted: f'"{"?" * (len(quoted[0]) - 2)}"', line.text[:300])
    hints = [_FIELD, *_HINTS] if expects_a_field else _HINTS
    for hint in hints:
        if found := re.search(hint.pattern, text):
            words = found.groupdict() | {"lower": found["at"].lower()}
            span = Span(line.source, *(line.start + end for end in found.span("at")))
            message, help = hint.message.format(**words), hint.help.format(**words)
            fix = hint.fix and hint.fix.format(**words)
            return Diagnostic(Code.SYNTAX, message, span, help=help, fix=fix)
    return None
