"""Each broken program in snapshots/errors.txt stands above the message that it gets.

After changing a message, run with UPDATE_SNAPSHOTS=1 and read the difference as prose.
"""

import os
import re

import pytest
from conftest import INSIDES, ROOT, snapshot_cases

import rulesim

SNAPSHOT = ROOT / "tests/snapshots/errors.txt"
PRELUDE = """space 10 by 10 wrap
kind Sheep:
    pos: vec
    energy: float = 10
    friend: Sheep?
"""
CASES = snapshot_cases(SNAPSHOT)


def message(write, cli, program):
    write("pasture.rules", PRELUDE)
    finished = cli("check", write("main.rules", f'use "pasture"\n{program}'))
    assert finished.code == (2 if "error[" in finished.err else 0)
    return f"{(finished.err + finished.out).strip()}\n\n"


@pytest.mark.parametrize(("title", "program", "expected"), CASES, ids=[case[0] for case in CASES])
def test_message(write, cli, title, program, expected):
    assert message(write, cli, program) == expected


if os.environ.get("UPDATE_SNAPSHOTS"):

    def test_message(write, cli):
        cases = [f"=== {title}\n{code}---\n{message(write, cli, code)}" for title, code, _ in CASES]
        SNAPSHOT.write_text("".join(cases), encoding="utf-8")


@pytest.mark.parametrize(("title", "program", "message"), CASES, ids=[case[0] for case in CASES])
def test_a_message_has_a_place_and_none_of_our_insides(title, program, message):
    assert ".rules:" in message and not INSIDES.search(message)


def test_json_gives_the_place(write, cli):
    report = cli("check", write("a.rules", "var n: int\nmetric m = nn + 1"), "--json").json
    (found,) = report["diagnostics"]
    assert (found["file"], found["line"], found["column"]) == ("a.rules", 2, 12)
    assert not report["ok"]


def test_a_part_of_a_model_is_checked_with_the_rest(write, cli):
    write("main.rules", 'use "part"\nvar n: int')
    assert cli("check", write("part.rules", "metric m = n")).code == 0


@pytest.mark.parametrize("said", ["a `Unit?`", "a `User?`", "an `Undead?`", "an `Hour?`"])
def test_an_article_goes_by_the_sound(model, said):
    kind = said.split("`")[1].removesuffix("?")
    with pytest.raises(rulesim.InputError, match=re.escape(f"it is {said}")):
        model(f"kind {kind}:\n    hp: int\nmetric m = pick({kind}).hp")
