"""Answers an editor's questions about a file, with the checker: its errors, and what a name is.

A position here is an offset into the file's text. A *mention* is one use of a name.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, in_reading_order
from rulesim.files import Files, absolute
from rulesim.language.check.context import Context, Mention
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.glossary import GLOSSARY
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import used_path
from rulesim.language.syntax.parse_cache import parsed
from rulesim.runtime.values import text_of
from rulesim.scenario.loading import load
from rulesim.scenario.models import check_files_despite_errors, is_sheet
from rulesim.scenario.projects import is_scenario, whole_model
from rulesim.scenario.scenario import Request
from rulesim.scenario.warnings import all_warnings
from rulesim.study.across.points import check_own_across
from rulesim.study.sweep.plan import check_own_sweep


class Buffers(Files):
    """The files on disk, except that those open in the editor have their unsaved text."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        super().__init__()
        self.texts = texts

    def fetch(self, path: Path) -> bytes:
        if path in self.texts:
            return self.texts[path].encode(errors="replace")
        return super().fetch(path)


@dataclass
class Description:
    """What hovering over a name shows: its declaration or type, and its doc."""

    code: str
    doc: str = ""


class Analysis:
    """The checked model that one rules file belongs to, even if it has errors."""

    def __init__(
        self, path: Path, texts: Mapping[Path, str], model: list[Path] | None = None
    ) -> None:
        self.path, self.files = path, Buffers(texts)
        self.model = model or whole_model(path, self.files)
        self.context: Context = check_files_despite_errors(self.model, self.files)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The errors, or else the warnings. Only `rulesim check` reports unused declarations."""
        return in_reading_order(self.context.errors or self.context.model.warnings)

    def _holds(self, span: Span, offset: int) -> bool:
        return span.source.path == self.path and span.start <= offset <= span.end

    def mention_at(self, offset: int) -> Mention | None:
        """Return the name at an offset, or None."""
        found = [each for each in self.context.mentions if self._holds(each.span, offset)]
        if found:
            return max(found, key=lambda each: (each.span.end > offset, each.declared is not None))
        for top in parsed(self.files.read(self.path)).declarations:
            for each in s.walk(top) if self._holds(top.span, offset) else ():
                if isinstance(each, s.Declaration) and self._holds(each.name.span, offset):
                    return self._declaring(each)
                if isinstance(each, s.Call) and self._holds(each.name.span, offset):
                    return Mention(each.name.span, None)
        return None

    def _declaring(self, declaration: s.Declaration) -> Mention:
        """Return the mention of a name where it is declared. That of a `use` leads to the file."""
        name, model = declaration.name, self.context.model
        if declaration.word == "use":
            try:
                return Mention(name.span, self.files.read(used_path(name)).line_span(1))
            except InputError:
                return Mention(name.span, None)
        if declaration.word == "disable":
            return Mention(name.span, None)
        typed = {each.span: each.type for each in model.globals.values()}
        typed |= {each.span: each.value.type for each in model.metrics}
        typed |= {each.routine.span: each.type for each in model.pools.values()}
        return Mention(name.span, name.span, typed.get(name.span))

    def describe(self, mention: Mention) -> Description | None:
        """Return what to show for a name, or None if there is nothing to say."""
        name, type, declared = mention.span.text, mention.type, mention.declared
        if type is types.UNKNOWN:
            type = None
        if declared is None:
            if entry := GLOSSARY.get(name):
                return Description("\n".join(entry.forms), entry.doc)
            return Description(f"{name}: {type}") if type else None
        if isinstance(type, Table) and is_sheet(declared.source.path):
            row = type.ranks[type.find(name.strip('"')) or type.values[0]]
            return Description(f"{type.values[row]}: {type}", row_text(type, row))
        if name.startswith('"'):
            return None
        lines = declared.source.lines
        header = lines[declared.line - 1].strip().removeprefix("override ")
        lead = header.partition(declared.text)[0].split()
        if type is None or lead in (["param"], ["const"], ["var"], ["metric"], []):
            typed = (
                f"{name}: {type}"
                if type and not re.search(rf"{re.escape(name)}(\s*[:\[]|\s+in\b)", header)
                else name
            )
            return Description(
                re.sub(rf"\b{re.escape(name)}\b", typed, header, count=1), doc_above(declared)
            )
        return Description(f"{name}: {type}")


def row_text(table: Table, row: int) -> str:
    """Return the cells of a table's row: `cost = 2, damage = 8`."""
    filled = (each for each in table.columns.values() if each.cells)
    return ", ".join(f"{each.title} = {text_of(each.cells[row])}" for each in filled)


def doc_above(span: Span) -> str:
    """Return the `##` comment that stands directly above a declaration."""
    lines: list[str] = []
    for line in reversed(span.source.lines[: span.line - 1]):
        if not line.lstrip().startswith("##"):
            break
        lines.insert(0, line.lstrip().lstrip("#").strip())
    return " ".join(lines)


def diagnose(path: Path, texts: Mapping[Path, str]) -> list[Diagnostic]:
    """Return the diagnostics of a rules file or a scenario, and of the files that go with it."""
    if path.suffix.lower() != ".toml":
        return Analysis(path, texts).diagnostics
    files = Buffers(texts)
    try:
        if is_scenario(path, files):
            scenario = load(Request(absolute(path)), files)
            check_own_sweep(scenario)
            check_own_across(scenario)
            return [each for each in all_warnings(scenario) if each.code is not Code.UNUSED]
    except InputError as error:
        return error.diagnostics
    return []
