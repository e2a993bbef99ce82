"""A file that is parsed again after an edit has the tree that a fresh parse gives."""

import random
from pathlib import Path

import pytest
from conftest import ROOT

from rulesim.diagnostics import Source, Span
from rulesim.language.syntax import parser
from rulesim.language.syntax.reparsing import reparse
from rulesim.locations import BUILT_GRAMMAR

FILES = ["rules/colony/jobs.rules", "rules/deck/main.rules", "rules/tower_defense/mods.rules"]
INSERTS = ["## A note.\n", "\n", "    pass\n", "var added: int\n", "(", ")", "# ", "9", '"', " "]


def dumped(value):
    """All of a tree, with its docs, and each span with the text that it is in."""
    if isinstance(value, Span):
        return value.start, value.end, len(value.source.text)
    if isinstance(value, list | tuple):
        return list(map(dumped, value))
    if hasattr(value, "span") or hasattr(value, "declarations"):
        return type(value), {name: dumped(each) for name, each in vars(value).items()}
    return value


def edited(text, luck):
    lines = text.splitlines(keepends=True)
    at = luck.randrange(len(lines) + 1)
    match luck.randrange(4):
        case 0:
            del lines[at : at + luck.choice([1, 1, 3, 12])]
        case 1:
            lines.insert(at, luck.choice(INSERTS))
        case 2:
            lines[at:at] = lines[max(at - luck.randint(1, 9), 0) : at]
        case 3:
            at = luck.randrange(len(text))
            return text[:at] + luck.choice(INSERTS) + text[at + luck.randint(0, 2) :]
    return "".join(lines)


@pytest.mark.parametrize("name", FILES)
def test_random_edits(name):
    text, luck, clean = (ROOT / name).read_text(), random.Random(name), 0
    tree = parser.parse(Source(Path(name), name, text))
    for _ in range(25):
        source = Source(Path(name), name, edited(text, luck))
        tree, fresh = reparse(source, tree), parser.parse(source)
        assert dumped(tree) == dumped(fresh)
        if fresh.errors:
            tree = parser.parse(Source(Path(name), name, text))
        else:
            text, clean = source.text, clean + 1
    assert clean >= 8


def test_only_the_declarations_round_an_edit_are_parsed(monkeypatch):
    text = "".join(f"## Number {i}.\nconst c{i} = {i}\n" for i in range(100))
    earlier, parsed, parse = parser.parse(Source(Path(), "a", text)), [], parser.parse
    monkeypatch.setattr(parser, "parse", lambda source: parsed.append(source.text) or parse(source))
    tree = reparse(Source(Path(), "a", text.replace("= 50\n", "= 5000\n")), earlier)
    assert [each.doc for each in tree.declarations] == [f"Number {i}." for i in range(100)]
    assert tree.declarations[99].span.text.startswith("const c99 = 99")
    assert sum(each.count("const") for each in parsed) <= 5


def test_the_built_parser_is_that_of_the_grammar():
    """If this fails, run `make grammar`."""
    assert BUILT_GRAMMAR.read_bytes().startswith(parser.parser_stamp().split()[0])
