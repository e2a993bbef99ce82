"""Turns lark's parse tree of one declaration into the nodes of `nodes.py`.

Each rule of `grammar/rules.lark` is handled in one of three ways: it becomes a plain list
(`_LISTS`), its parts go straight to a node's constructor (`_DIRECT_NODES`), or `TreeBuilder` has a
method of the same name.
"""

import re
from collections.abc import Callable
from typing import Any

from lark import Token, Tree

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.units import read_number

# Later passes recurse over the tree, and must stay inside Python's stack.
MAX_DEPTH = 120
_ESCAPE = re.compile(r'\\(["\\])')

# The grammar rules whose parts are a node's attributes, in the same order.
_DIRECT_NODES: dict[str, Callable[..., s.Node]] = {
    "optional_type": s.OptionalType,
    "indexed_type": s.IndexedType,
    "unwrapping_branch": s.Branch,
    "binding": s.Binding,
    "metric_index": s.Binding,
    "pooling": s.Pooling,
    "row_filter": s.RowFilter,
    "arm": s.Arm,
    "guess": s.Guess,
    "slice": s.Slice,
    "while_statement": s.While,
    "for_statement": s.For,
    "let": s.Let,
    "assign": s.Assign,
    "evaluate": s.Evaluate,
    "jump": s.Jump,
    "return_statement": s.Return,
    "destroy": s.Destroy,
    "attach": s.Attach,
    "detach": s.Detach,
    "send": s.Send,
    "cancel": s.Cancel,
    "wait": s.Wait,
    "using": s.Using,
    "wait_for": s.WaitFor,
    "give": s.Give,
    "set": s.Set,
    "run_setup": s.RunSetup,
    "run_until": s.RunUntil,
    "spawn": s.Spawn,
    "raise_event": s.Raise,
    "creation": s.Creation,
    "conditional": s.Conditional,
    "binary": s.Binary,
    "unary": s.Unary,
    "attribute": s.Attribute,
    "index": s.Index,
    "call": s.Call,
    "collection": s.Collection,
    "named_argument": s.Argument,
    "name": s.Name,
    "unit": s.Name,
}
# The grammar rules that give a list of their parts, and no node.
_LISTS = frozenset(
    {"names", "exprs", "creations", "parameters", "clauses", "traits", "seen_names"}
    | {"fields", "members", "block", "bounds", "trait", "ends", "columns", "indexes", "bindings"}
)


def _dotted(first: s.Name, second: s.Name | None) -> s.Name:
    """Return `first.second` as one name, or `first` alone if there is no second."""
    if second is None:
        return first
    span = Span(first.span.source, first.span.start, second.span.end)
    return s.Name(span, f"{first.text}.{second.text}")


def _word(span: Span, word: str) -> s.Name:
    """Return a declaration's opening word as its name, for one that has no other."""
    return s.Name(Span(span.source, span.start, span.start + len(word)), word)


def _quoted(text: s.Literal) -> s.Name:
    """Return text in quotes as a name."""
    return s.Name(text.span, str(text.value))


class TreeBuilder:
    """Builds syntax nodes from the bottom up.

    Every method but `build` is named after a rule of the grammar. It takes the span of the matched
    text and the rule's parts, already built, with None for an optional part that is absent. `docs`
    maps the offset at which a line starts to the `##` comment above it.
    """

    def __init__(self, source: Source, docs: dict[int, str]) -> None:
        self.source = source
        self.docs = docs

    def build(self, tree: Tree[Token] | Token | None, depth: int = 0) -> Any:
        """Return the node or list for a parse tree, or the text of a token."""
        if tree is None:
            return None
        if isinstance(tree, Token):
            return str(tree)
        meta = tree.meta
        span = (
            Span(self.source, 0, 0)
            if meta.empty
            else Span(self.source, meta.start_pos, meta.end_pos)
        )
        if depth > MAX_DEPTH:
            message = f"this is nested more than {MAX_DEPTH} deep"
            raise InputError(
                Diagnostic(Code.LIMIT, message, span, help="split it into smaller parts with `let`")
            )
        parts = [self.build(child, depth + 1) for child in tree.children]
        if tree.data in _LISTS:
            return parts
        built = (_DIRECT_NODES.get(tree.data) or getattr(self, tree.data))(span, *parts)
        if isinstance(built, s.Declaration):
            built.doc = self.docs.get(span.start, built.doc)
        return built

    def start(self, _: Span, override: str | None, declaration: s.Declaration) -> s.Declaration:
        declaration.override = override is not None
        return declaration

    def use(self, span: Span, path: s.Literal) -> s.Node:
        return s.Declaration(span, "use", _quoted(path))

    def disable(self, span: Span, name: s.Name, member: s.Name | None) -> s.Node:
        return s.Declaration(span, "disable", _dotted(name, member))

    def space(self, span: Span, *parts: Any) -> s.Node:
        return s.Space(span, "space", _word(span, "space"), *parts)

    def phases(self, span: Span, names: list[s.Name]) -> s.Node:
        return s.Names(span, "phases", _word(span, "phases"), names)

    def param(self, span: Span, name: s.Name, kind: s.Node, value: s.Expr, bounds: Any) -> s.Node:
        return s.Value(span, "param", name, kind, value, *(bounds or ()))

    def const(self, span: Span, *parts: Any) -> s.Node:
        return s.Value(span, "const", *parts)

    def var(self, span: Span, *parts: Any) -> s.Node:
        return s.Value(span, "var", *parts)

    def field(self, span: Span, name: s.Name, kind: s.Node, value: s.Expr, fold: s.Expr) -> s.Node:
        return s.Value(span, "field", name, kind, value, fold=fold)

    def parameter(self, span: Span, *parts: Any) -> s.Node:
        return s.Value(span, "parameter", *parts)

    def enum(self, span: Span, name: s.Name, *lines: list[s.Name]) -> s.Node:
        return s.Names(span, "enum", name, [value for line in lines for value in line])

    def table(self, span: Span, name: s.Name, path: s.Literal, *parts: Any) -> s.Node:
        options: dict[str, Any] = {}
        for place, word, values in parts[:-1]:
            if word in options:
                help = "join the conditions with `and`" if word == "where" else ""
                raise InputError(
                    Diagnostic(Code.SYNTAX, f"`{word}` is given twice", place, help=help)
                )
            if word in ("sheet", "encoding", "decimal", "dates", "times", "until"):
                values = _quoted(values[0])
            options[word] = list(map(_quoted, values)) if word in ("keep", "skip") else values
        if keys := options.pop("by", None):
            options |= {"key_columns": keys} if isinstance(keys[0], s.Name) else {"key": keys[0]}
        return s.Table(span, "table", name, _quoted(path), parts[-1], **options)

    def table_option(self, span: Span, word: str, *values: Any) -> tuple[Span, str, list[Any]]:
        return span, word, list(filter(None, values))

    def column(self, span: Span, name: s.Name, kind: s.Node, heading: Any, value: Any) -> s.Node:
        return s.Column(span, "column", name, kind, value, heading=heading)

    def kind(
        self, span: Span, name: s.Name, traits: Any, fields: Any, word: str = "kind"
    ) -> s.Node:
        """Build a `kind`, or with another `word`, any record with `has`, `carries` or `with`."""
        record = s.Record(span, word, name, fields)
        for trait, items in traits:
            lists: dict[str, list[Any]] = {
                "has": record.components,
                "carries": record.carries,
                "with": record.behaviors,
            }
            lists[trait].extend(items)
        return record

    def component(self, span: Span, name: s.Name, traits: Any, fields: Any) -> s.Node:
        return self.kind(span, name, traits, fields, "component")

    def link(self, span: Span, name: s.Name, ends: Any, traits: Any, fields: Any) -> s.Node:
        record = self.kind(span, name, traits, fields, "link")
        assert isinstance(record, s.Record)
        record.ends = ends
        return record

    def cells(self, span: Span, traits: Any, fields: Any) -> s.Node:
        return self.kind(span, _word(span, "cells"), traits, fields, "cells")

    def event(self, span: Span, name: s.Name, subjects: Any, fields: Any) -> s.Node:
        return s.Record(span, "event", name, fields, subjects=subjects or [])

    def behavior(self, span: Span, name: s.Name, host: s.Name, clauses: Any, body: Any) -> s.Node:
        fields = [member for member in body if isinstance(member, s.Value)]
        members = [member for member in body if not isinstance(member, s.Value)]
        return s.Record(
            span, "behavior", name, fields, subjects=[host], clauses=clauses, members=members
        )

    def function(self, span: Span, *parts: Any) -> s.Node:
        return s.Function(span, "fn", *parts)

    def rule(self, span: Span, name: s.Name, member: s.Name | None, *parts: Any) -> s.Node:
        return s.Rule(span, "rule", _dotted(name, member), *parts)

    def hook(self, span: Span, event: s.Name, subject: s.Name | None, *parts: Any) -> s.Node:
        name = s.Name(event.span, f"{event.text} for {subject.text}" if subject else event.text)
        return s.Hook(span, "on", name, event, subject, *parts)

    def clause(self, span: Span, word: str, value: Any = None) -> s.Node:
        if isinstance(value, list):
            return s.Clause(span, word, value)
        return s.Clause(span, word, [value] if value else [])

    def setup(self, span: Span, body: list[s.Statement]) -> s.Node:
        return s.Script(span, "setup", _word(span, "setup"), None, body)

    def player(self, span: Span, subject: s.Name | None, *lines: s.Node) -> s.Node:
        name = _word(span, "player")
        name.text = f"for {subject.text}" if subject else name.text
        clauses = [each for each in lines if isinstance(each, s.Clause)]
        guesses = [each for each in lines if isinstance(each, s.Guess)]
        return s.Player(span, "player", name, subject, clauses, guesses)

    def seen_name(self, _: Span, first: s.Name, second: s.Name | None) -> s.Node:
        return _dotted(first, second)

    def test(self, span: Span, title: s.Literal, *parts: Any) -> s.Node:
        return s.Script(span, "test", _quoted(title), *parts)

    def metric(self, span: Span, name: s.Name, *parts: Any) -> s.Node:
        indexes, unit, value, pooling = parts
        return s.Watch(span, "metric", name, value, indexes or [], unit, pooling)

    def invariant(self, span: Span, title: s.Literal, value: s.Expr) -> s.Node:
        return s.Watch(span, "invariant", _quoted(title), value)

    def stop(self, span: Span, value: s.Expr) -> s.Node:
        return s.Watch(span, "stop", _word(span, "stop"), value)

    def show(self, span: Span, subject: s.Name, *parts: Any) -> s.Node:
        return s.Show(span, "show", subject, subject, *parts)

    def if_statement(self, span: Span, *parts: Any) -> s.Node:
        return s.If(span, list(parts[:-1]), parts[-1])

    def branch(self, span: Span, condition: s.Expr, body: list[s.Statement]) -> s.Node:
        return s.Branch(span, [], condition, body)

    def match_statement(self, span: Span, subject: s.Expr, *parts: Any) -> s.Node:
        return s.Match(span, subject, list(parts[:-1]), parts[-1])

    def log(self, span: Span, values: list[s.Expr]) -> s.Node:
        """Build a `log`. The brackets of `log("hp", hp)` are taken as a call's, not a vec's."""
        match values:
            case [s.Tuple(items=[s.Literal(value=str()), *_] as items)]:
                return s.Log(span, items)
        return s.Log(span, values)

    def run(self, span: Span, amount: s.Expr, ticks: str | None) -> s.Node:
        return s.Run(span, amount, ticks is not None)

    def run_rule(self, span: Span, name: s.Name, member: s.Name | None) -> s.Node:
        return s.RunRule(span, _dotted(name, member))

    def expect(self, span: Span, average: str | None, *parts: Any) -> s.Node:
        return s.Expect(span, average is not None, *parts)

    def not_in(self, span: Span, item: s.Expr, source: s.Expr) -> s.Node:
        return s.Unary(span, "not", s.Binary(span, item, "in", source))

    def optional_attribute(self, span: Span, owner: s.Expr, name: s.Name) -> s.Node:
        return s.Attribute(span, owner, name, optional=True)

    def method_call(self, span: Span, receiver: s.Expr, name: s.Name, arguments: Any) -> s.Node:
        return s.Call(span, name, arguments, receiver)

    def bracketed(self, span: Span, items: list[s.Expr]) -> s.Node:
        return items[0] if len(items) == 1 else s.Tuple(span, items)

    def argument(self, span: Span, value: s.Expr, *query: Any) -> s.Node:
        """Build an unnamed argument. `query` holds the parts after `for`, `where` and so on."""
        variable, source, where, weight, key = query
        asked = s.Comprehension(span, value, variable, source, where, weight, [key] if key else [])
        return s.Argument(span, None, asked if any(query) else value)

    def arguments(self, _: Span, *given: s.Argument) -> list[s.Argument]:
        """Build a list of arguments. The plain ones after a `by` are its further keys."""
        found: list[s.Argument] = []
        for each in given:
            query = found[-1].value if found else None
            is_plain = not (each.name or isinstance(each.value, s.Comprehension))
            if is_plain and isinstance(query, s.Comprehension) and query.order:
                query.order.append(each.value)
                query.span = found[-1].span = Span(self.source, query.span.start, each.span.end)
            else:
                found.append(each)
        return found

    def word(self, span: Span, word: str) -> s.Node:
        return s.Literal(span, {"true": True, "false": False, "none": None}[word])

    def text(self, span: Span, quoted: str) -> s.Node:
        return s.Literal(span, _ESCAPE.sub(r"\1", quoted[1:-1]))

    def integer(self, span: Span, text: str) -> s.Node:
        """Return a row's or a column's number. Unlike other numbers, it cannot be dice."""
        if isinstance(found := self.number(span, text), s.Dice):
            message = "expected the number of a row or a column, but this is dice"
            raise InputError(Diagnostic(Code.SYNTAX, message, span))
        return found

    def number(self, span: Span, text: str) -> s.Node:
        if re.fullmatch("[0-9]+[dD][0-9]+", text):
            return s.Dice(span, text)
        try:
            return s.Literal(span, read_number(text))
        except ValueError as error:
            is_bad_unit = "unit" in str(error)
            help = "leave out the letters, or write `*` before a name" if is_bad_unit else ""
            raise InputError(Diagnostic(Code.SYNTAX, str(error), span, help=help)) from None
