"""Suggests what can be typed at the cursor.

A name that cannot exist, the *probe*, is put at the cursor, and the model is checked. The checker's
error for that name lists the names that it could have been.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic
from rulesim.editor.analysis import Analysis, doc_above, row_text
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.glossary import GLOSSARY
from rulesim.language.ir.types import Enum, Record
from rulesim.language.syntax.indentation import CLOSERS, OPENING_WORDS
from rulesim.language.syntax.linker import hidden_name
from rulesim.locations import RULES

_PROBE = "at_the_cursor__"
_STATEMENT_WORDS = "let if elif else match for while return break continue log wait using"
_COMMAND_WORDS = "spawn destroy attach detach send cancel raise give"
_TEST_WORDS = "set run expect"
_PLAYER_WORDS = "wants playouts horizon sees guess"
_VALUE_WORDS = "true false none not self"
_CLAUSE_WORDS = (
    "and or in where for by if else to after within with every priority sequential as has color"
)


@dataclass
class Completion:
    """One suggestion. `detail` is its type or signature."""

    name: str
    # `keyword`, `file`, `function`, `type`, `field` or `value`.
    sort: str
    detail: str = ""
    doc: str = ""


def _keywords(words: str) -> list[Completion]:
    return [Completion(word, "keyword") for word in words.split()]


def complete(path: Path, texts: Mapping[Path, str], offset: int) -> list[Completion]:
    """Return the suggestions at an offset in a file. `texts` holds all the open files."""
    text = texts[path]
    offset = min(offset, len(text))
    start, end = text.rfind("\n", 0, offset) + 1, (text + "\n").index("\n", offset)
    before, after = re.sub(r"\w*$", "", text[start:offset]), re.sub(r"^\w*", "", text[offset:end])
    if re.fullmatch(r'use\s+"(std/)?', before):
        return _files(path, before.endswith("/"))
    if re.search(r'["#]', re.sub(r'"[^"]*"', "", before)):
        return []
    if before.strip() in ("", "override") and not before[:1].isspace():
        return _keywords(" ".join(sorted(OPENING_WORDS)))
    if before.isspace() and _begins_player_line(text[:start], before):
        return _keywords(_PLAYER_WORDS)
    model = Analysis(path, texts).model
    for line in _finished_lines(before + _PROBE, after):
        analysis = Analysis(path, {**texts, path: text[:start] + line + text[end:]}, model)
        for error in analysis.context.errors:
            if error.span and error.span.text == _PROBE and error.code is not Code.SYNTAX:
                return _completions_from(error, analysis, before)
    return [] if before.endswith(".") else _keywords(_CLAUSE_WORDS)


def _begins_player_line(above: str, indent: str) -> bool:
    """Return whether a line with this indent, below that text, stands directly in a `player`."""
    heads = re.findall(rf"(?m)^(?!{indent})[ \t]*[^\s#].*", above)
    return bool(heads and re.match(r"(override +)?player\b", heads[-1]))


def _files(path: Path, in_library: bool) -> list[Completion]:
    """Return what can follow `use "`: the files beside this one, and those of the library."""
    library = [p.stem for p in sorted((RULES / "std").glob("*.rules")) if p.stem != "tests"]
    beside = [p.stem for p in sorted(path.parent.glob("*.rules")) if p != path]
    names = library if in_library else [*beside, *(f"std/{name}" for name in library)]
    return [Completion(name, "file") for name in names]


def _finished_lines(typed: str, rest: str) -> Iterator[str]:
    """Yield ways to finish a half-written line, of which one may parse."""
    unclosed: list[str] = []
    for bracket in re.findall(r"[][()]", re.sub(r'"[^"]*"', "", typed)):
        unclosed = [CLOSERS[bracket], *unclosed] if bracket in CLOSERS else unclosed[1:]
    closers, indent = "".join(unclosed), typed[: len(typed) - len(typed.lstrip())]
    if re.search(
        rf"\b(spawn|send|raise|attach|with)\s+\w+\((?:[^()]|\([^()]*\))*?(?<=[(,])\s*{_PROBE}$",
        typed,
    ):
        yield f"{typed} = 0{closers}"
    yield typed + rest
    for inner in ("", ", 0", " else none") if closers else ("",):
        for ending in ("", ":", f":\n{indent}    pass", " else none", " to self"):
            yield typed + inner + closers + ending


def _completions_from(error: Diagnostic, analysis: Analysis, before: str) -> list[Completion]:
    """Return the names that the probe's error offers, and what else could stand there."""
    model = analysis.context.model
    names, extra = list(error.candidates), list[Completion]()
    if error.message.startswith("there is nothing named"):
        names += [*model.functions, *model.types, *GLOSSARY]
        is_statement = not before.strip()
        extra = _keywords(
            f"{_STATEMENT_WORDS} {_COMMAND_WORDS} {_TEST_WORDS} self"
            if is_statement
            else _VALUE_WORDS
        )
        extra += _keywords("never") if before.startswith(("metric", "override metric")) else []
    elif before.endswith(".") and (owner := _owner(error, analysis)):
        names += [
            n
            for n, f in model.functions.items()
            if f.subject and f.subject in (owner, *getattr(owner, "components", ()))
        ]
    owner = _owner(error, analysis)
    hidden = set(map(hidden_name, model.functions))
    shown = (name for name in dict.fromkeys(names) if name not in hidden)
    return [*(_completion_for(name, owner, analysis) for name in shown), *extra]


def _owner(error: Diagnostic, analysis: Analysis) -> Record | Table | None:
    """Return the record or table whose fields the error lists, if any."""
    for sentence in (error.message, *error.notes):
        if named := re.match(r"`(\w+)` has ", sentence):
            found = analysis.context.model.types.get(named[1])
            if isinstance(found, Record | Table):
                return found
    return None


def _completion_for(name: str, owner: Record | Table | None, analysis: Analysis) -> Completion:
    """Return a name's suggestion, with what it is and its doc."""
    model = analysis.context.model
    if isinstance(owner, Table) and (column := owner.columns.get(name)):
        return Completion(name, "field", str(column.item), column.doc)
    if isinstance(owner, Table) and name in owner.in_rules:
        return Completion(name, "value", owner.name, row_text(owner, owner.in_rules[name]))
    if isinstance(owner, Record) and (field := owner.fields.get(name)):
        return Completion(name, "field", str(field.type), doc_above(field.span))
    if variable := model.globals.get(name):
        return Completion(name, "value", f"{variable.word} {variable.type}", variable.doc)
    if function := model.functions.get(name):
        header = function.span.source.lines[function.span.line - 1].strip().rstrip(":")
        return Completion(name, "function", header, doc_above(function.span))
    if declaration := model.declarations.get(("type", name)):
        return Completion(name, "type", declaration.word, declaration.doc)
    enums: list[Enum] = analysis.context.enum_values.get(name, [])
    if not enums and (entry := GLOSSARY.get(name)):
        return Completion(
            name, "function" if "(" in entry.forms[0] else "value", entry.forms[0], entry.doc
        )
    return Completion(name, "value", ", ".join(map(str, enums)))
