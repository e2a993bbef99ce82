"""Joins rules files into one set of declarations, carrying out `use`, `override` and `disable`.

The paths of the files go in, and a `Linked` comes out. Later passes may assume that each name is
declared once in its namespace. The rules and hooks of a behavior become declarations of their own,
which follow it under names such as `Poisoned.burn`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, unknown
from rulesim.files import Files
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.parse_cache import parsed
from rulesim.locations import RULES

# What identifies a declaration: its namespace and its name, such as `("type", "Wolf")`.
Key = tuple[str, str]

MAX_USE_DEPTH = 100
# The opening words that share a namespace. Any other word is a namespace of its own.
_NAMESPACES = {
    **dict.fromkeys(("param", "const", "var"), "value"),
    **dict.fromkeys(("enum", "table", "component", "kind", "link", "event", "behavior"), "type"),
}
# The declarations that may occur several times under one name. The later ones are numbered, as in
# `setup 2`.
REPEATABLE = ("setup", "stop", "on", "show")


def is_repeatable(title: str) -> bool:
    """Return whether a title, such as `on Hit`, is that of a declaration that may be repeated."""
    return title.partition(" ")[0] in REPEATABLE


def unnumbered(title: str) -> str:
    """Return a title without the number that marks a repeat: `setup 2` gives `setup`."""
    return re.sub(r" \d+\b", "", title) if is_repeatable(title) else title


def key_of(declaration: s.Declaration) -> Key:
    return _NAMESPACES.get(declaration.word, declaration.word), declaration.name.text


@dataclass
class Linked:
    """The declarations of all the files, in the order loaded, and the errors found so far."""

    declarations: dict[Key, s.Declaration] = field(default_factory=dict)
    errors: list[Diagnostic] = field(default_factory=list)
    # The tokens of the declarations that failed to parse. None of them is reported as unknown.
    unreadable_words: set[str] = field(default_factory=set)
    # Each file that was loaded.
    paths: list[Path] = field(default_factory=list)
    # False if a file, or part of one, could not be read. Any name might have been declared there,
    # so none is reported as unknown.
    complete: bool = True


def link(paths: Iterable[tuple[Path, Span | None]], files: Files) -> Linked:
    """Load the files in turn, with those that they use, and return all their declarations.

    Each path comes with the place that names it, if any, to point at should it be unreadable.
    Errors are collected in the result, and not raised.
    """
    linker = _Linker(files)
    for path, named_at in paths:
        linker.load(path, named_at)
    return linker.linked


def used_path(name: s.Name) -> Path:
    """Return the file that `use "name"` loads: from the library, or beside the using file."""
    folder = RULES if name.text.startswith("std/") else name.span.source.path.parent
    return folder / f"{name.text.removesuffix('.rules')}.rules".replace("\\", "/")


def is_in_library(span: Span) -> bool:
    """Return whether this was written in the standard library."""
    return span.source.path.is_relative_to(RULES / "std")


def hidden_name(name: str) -> str:
    """Return the name under which the library keeps a function whose name the model has taken."""
    return f"std/{name}"


def renamed(declaration: s.Declaration, text: str) -> s.Declaration:
    """Return a copy of a declaration under another name, with the same spans."""
    return replace(declaration, name=s.Name(declaration.name.span, text))


class _Linker:
    """Builds one `Linked`, file by file."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.linked = Linked()
        self.loaded: set[Path] = set()
        # The chain of files that are being loaded, each used by the one before it.
        self.loading: list[Path] = []
        # How many times each repeatable declaration has occurred so far.
        self.repeats: dict[Key, int] = {}

    def load(self, path: Path, named_at: Span | None) -> None:
        """Add the declarations of a file, unless it is loaded already."""
        try:
            source = self.files.read(path, named_at)
            if len(self.loading) > MAX_USE_DEPTH:
                message = f"`use` is nested more than {MAX_USE_DEPTH} files deep"
                raise InputError(Diagnostic(Code.LIMIT, message, named_at))
        except InputError as error:
            self.linked.errors += error.diagnostics
            self.linked.complete = False
            return
        identity = self.files.identity(source.path)
        if identity in self.loading:
            cycle = [*self.loading[self.loading.index(identity) :], identity]
            self.linked.errors.append(
                Diagnostic(
                    Code.CYCLE,
                    "these files use each other: " + " → ".join(p.name for p in cycle),
                    named_at,
                    help="remove this `use`: the declarations of all loaded files can already "
                    "refer to each other",
                )
            )
        elif identity not in self.loaded:
            self.loaded.add(identity)
            self.loading.append(identity)
            self._add_file(source)
            self.loading.pop()

    def _add_file(self, source: Source) -> None:
        file = parsed(source)
        self.linked.paths.append(source.path)
        self.linked.errors += file.errors
        self.linked.unreadable_words |= file.unreadable_words
        may_lack_a_file = not file.unreadable_words.isdisjoint({"use", "import", "include"})
        self.linked.complete &= file.is_whole and not may_lack_a_file
        for declaration in file.declarations:
            name = declaration.name
            if declaration.word == "use":
                self.load(used_path(name), name.span)
            elif declaration.word == "disable":
                self._disable(name)
            elif declaration.override:
                self._override(declaration)
            else:
                self._add(declaration)

    def _add(self, declaration: s.Declaration) -> None:
        """Add a new declaration, and a behavior's members after it, or report a duplicate name."""
        declared = self.linked.declarations
        key, name = key_of(declaration), declaration.name.text
        if declaration.word in REPEATABLE:
            self.repeats[key] = self.repeats[key] + 1 if key in declared else 1
            if self.repeats[key] > 1:
                declaration = renamed(declaration, f"{name} {self.repeats[key]}")
        first = declared.get(key_of(declaration))
        if first and _is_hidden_by(declaration, first):
            declaration = renamed(declaration, hidden_name(name))
        elif first and _is_hidden_by(first, declaration):
            self._add(renamed(first, hidden_name(name)))
        elif first:
            self.linked.errors.append(
                Diagnostic(
                    Code.DUPLICATE,
                    f"`{name}` is declared twice",
                    declaration.name.span,
                    related=[(first.name.span, "first declared here")],
                    help=f"rename one, or write `override {declaration.word}` to replace the first",
                )
            )
            return
        declared[key_of(declaration)] = declaration
        if isinstance(declaration, s.Record) and declaration.members:
            declared[key_of(declaration)] = replace(declaration, members=[])
            for member in declaration.members:
                self._add(renamed(member, f"{name}.{member.name.text}"))

    def _override(self, new: s.Declaration) -> None:
        """Put a declaration in the place of the earlier one that has its name.

        The earlier one's numbered repeats, or its rules and hooks if it is a behavior, are dropped.
        """
        declared = self.linked.declarations
        namespace, name = key = self._full_key(new.name, key_of(new)[0])
        if key not in declared:
            self._report_unknown(
                new.name, f"there is no earlier `{new.title}` to override", namespace
            )
            return
        if new.word in REPEATABLE or declared[key].word == "behavior":
            for other in [k for k in declared if _belongs_to(k, key)]:
                del declared[other]
        new = renamed(new, name)
        if isinstance(new, s.Value) and isinstance(old := declared[key], s.Value):
            new = _with_inherited_details(new, old)
        if isinstance(new, s.Table) and isinstance(old := declared[key], s.Table):
            new = _with_inherited_columns(new, old)
        if not (isinstance(new, s.Record) and new.members):
            declared[key], self.repeats[key] = new, 1
            return
        # A behavior brings members, which must follow it. So the later entries are added again.
        entries = list(declared.items())
        position = list(declared).index(key)
        self.linked.declarations = dict(entries[:position])
        self._add(new)
        self.linked.declarations.update(entries[position + 1 :])

    def _disable(self, name: s.Name) -> None:
        if not self.linked.declarations.pop(self._full_key(name, "rule"), None):
            self._report_unknown(name, f"there is no earlier rule `{name.text}` to disable", "rule")

    def _full_key(self, name: s.Name, namespace: str) -> Key:
        """Return the key for a name. `burn` finds `Poisoned.burn`, if no other rule fits it."""
        declared = self.linked.declarations
        if namespace == "rule" and ("rule", name.text) not in declared:
            found = [k for k in declared if k[0] == "rule" and k[1].endswith(f".{name.text}")]
            if len(found) == 1:
                return found[0]
        return namespace, name.text

    def _report_unknown(self, name: s.Name, message: str, namespace: str) -> None:
        """Report a name as unknown, unless it may be declared in text that could not be read."""
        if self.linked.complete and name.text not in self.linked.unreadable_words:
            known = [text for space, text in self.linked.declarations if space == namespace]
            self.linked.errors.append(
                unknown(
                    Code.UNKNOWN_NAME,
                    message,
                    name.text,
                    name.span,
                    known,
                    "those declared earlier are",
                )
            )


def _is_hidden_by(ours: s.Declaration, theirs: s.Declaration) -> bool:
    """Return whether `ours` is a function of the library, and `theirs` is the model's own."""
    is_function = isinstance(ours, s.Function)
    return is_function and is_in_library(ours.span) and not is_in_library(theirs.span)


def _belongs_to(key: Key, owner: Key) -> bool:
    """Return whether `key` is a member of the behavior `owner`, or a numbered repeat of `owner`."""
    if owner[0] == "type":
        return key[0] in ("rule", "on") and key[1].startswith(f"{owner[1]}.")
    return key[0] == owner[0] and key[1].removeprefix(f"{owner[1]} ").isdigit()


def _with_inherited_columns(new: s.Table, old: s.Table) -> s.Table:
    """Return an overriding table with the `by`, the `where` and the columns that it leaves out."""
    if not (new.key or new.key_columns):
        new = replace(new, key=old.key, key_columns=old.key_columns)
    return new if new.columns else replace(new, columns=old.columns, where=new.where or old.where)


def _with_inherited_details(new: s.Value, old: s.Value) -> s.Value:
    """Return an overriding value, with the details that it leaves out taken from the old one.

    `override param p = 1` keeps the doc, the range and the type of `param p = 0.5 in 0..1`.
    """
    new = replace(new, doc=new.doc or old.doc, type=new.type or old.type)
    if new.word == old.word == "param" and not (new.low or new.high):
        new = replace(new, low=old.low, high=old.high)
    match _unsigned(old.value), _unsigned(new.value):
        case s.Literal(value=float()), s.Literal(value=int()) if not new.type:
            new = replace(new, type=s.Name(new.name.span, "float"))
    return new


def _unsigned(value: s.Expr | None) -> s.Expr | None:
    """Return an expression without the sign in front of it, if it has one."""
    return value.operand if isinstance(value, s.Unary) else value
