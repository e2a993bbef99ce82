"""Tables in the language, from the sheet to every command."""

import json
import random

import jsonschema
import numpy as np
import openpyxl
import pytest
import tomli
from conftest import git

import rulesim
from rulesim.editor.analysis import Analysis
from rulesim.editor.completion import complete

CARDS = "Name,Cost,Damage,Notes\nStrike,1,6,x\nBash,2,8,\nMr. Mime,0,1,y\n"
RULES = """
table Card from "cards.csv":
    ## In energy.
    cost: int
    damage: int = 0
var dealt: int
rule play:
    for card in Card:
        dealt += card.damage * card.cost
metric dealt = dealt
metric cost[c in Card] = c.cost
"""
QUICK = ["--ticks=1", "--engine=closures"]


@pytest.fixture
def cards(write):
    write("cards.csv", CARDS)
    return write("main.rules", RULES)


def dealt(cli, *arguments):
    return cli("run", *arguments, *QUICK, "--json").json["runs"][0]["metrics"]["dealt"]


@pytest.mark.parametrize(
    ("settings", "total"),
    [
        ([], 22),
        (["Card.bash.cost=1"], 14),
        (["Card.Bash.cost=1", "Card.bash.cost+=2"], 30),
        (['Card["Mr. Mime"].cost=5'], 27),
        (["Card.Mr. Mime.cost=5", "Card.mr_mime.damage*=2"], 32),
        (["Card.*.cost=1"], 15),
        (["Card.*.cost+=1"], 37),
    ],
)
def test_a_cell_is_a_param(cards, cli, settings, total):
    assert dealt(cli, cards, *(f"--set={each}" for each in settings)) == total


def test_a_scenario_sets_changes_and_swaps(cards, cli, write, engine):
    write("other.csv", "name,cost,damage\nBash,1,100\nStrike,1,1\n")
    scenario = """
        rules = "main.rules"
        ticks = 3
        [tables]
        Card = "other.csv"
        [params]
        Card.bash.cost = 2
        "Card.strike.cost" = 3
        [[change]]
        at = "2s"
        params = { Card.bash.damage = 0 }
    """
    runs = rulesim.load(write("s.toml", scenario), engine=engine).run_many(3, jobs=1)
    assert [run.metrics["dealt"] for run in runs] == [2 * 203 + 3] * 3
    jsonschema.validate(tomli.loads(scenario), cli("schema", "s.toml").json)


def test_editing_a_cell_compiles_nothing(cards, write):
    def kernels():
        program = rulesim.load(cards, engine="closures").start()._simulation.program
        return {name: kernel.source for name, kernel in program.library.kernels.items()}

    before = kernels()
    write("cards.csv", CARDS.replace("2,8", "3,9"))
    assert kernels() == before


def test_a_sweep_varies_a_cell(cards, cli):
    swept = cli("sweep", cards, "--vary=Card.bash.cost=0,3", "--seeds=1", *QUICK, "--json").json
    assert [point["metrics"]["dealt"]["mean"] for point in swept["points"]] == [6, 30]


def test_a_manifest_carries_the_sheets(cards, cli, write, tmp_path):
    write("patch.csv", CARDS.replace("2,8", "3,8"))
    assert (
        cli("run", cards, "--with=patch.csv", "--set=Card.strike.cost=0", *QUICK, "--out=o").code
        == 0
    )
    for name in ("cards.csv", "patch.csv"):
        (tmp_path / name).unlink()
    assert dealt(cli, "o/manifest.json") == 24
    assert dealt(cli, "o/manifest.json", "--with", write("new.csv", CARDS)) == 16


def test_a_diff_names_cells_and_blames_rows(cards, cli, write):
    write("patch.csv", "Name,Cost,Damage\nBash,1,8\nZap,1,50\nStrike,1,9\n")
    flags = [cards, "--with=patch.csv", "--seeds=2", "--blame", "--metric=dealt", *QUICK]
    diff = cli("diff", *flags, "--json").json
    told = {edit["id"]: edit["summary"] for edit in diff["edits"]}
    assert list(told.values()) == [
        *("Bash: cost 2 → 1", "Zap: added", "Strike: damage 6 → 9", "Mr. Mime: removed"),
        "its rows are in another order",
    ]
    shares = {tuple(each["edits"]): each["change"] for each in diff["blame"]}
    assert [shares[id,] for id in told] == [-8, 50, 3, 0, 0]


def test_one_cell_of_a_workbook_against_git(cli, write):
    def save(cost):
        book = openpyxl.Workbook()
        book.active.append(["Read me"])
        sheet = book.create_sheet("Cards")
        for row in (["Name", "Cost", "Damage"], ["Strike", 1, 6], ["Bash", cost, 8]):
            sheet.append(row)
        book.save("balance.xlsx")

    write("main.rules", RULES.replace('"cards.csv"', '"balance.xlsx" sheet "Cards"'))
    save(2)
    git("init"), git("add", "."), git("commit", "-m", "version")
    save(1)
    shown = cli("diff", "main.rules", "--seeds=2", *QUICK).out
    assert "Bash: cost 2 → 1" in shown and "balance.xlsx:Cards!B3" in shown
    assert "22" in shown and "14" in shown
    save("free")
    assert "Cards!B3" in cli("check", "main.rules").err


def test_explain_leads_to_the_cell(cards, cli):
    shown = cli("explain", cards, "--field=dealt", "--set=Card.bash.cost=3", *QUICK).out
    assert "Bash: damage, at cards.csv:3" in shown and "was set in place of 2" in shown


def test_the_api_and_params(cards, cli):
    model = rulesim.load(cards, engine="closures").set({"Card.bash.cost": 5})
    assert model.tables["Card"]["Bash"] == {"cost": 5, "damage": 8}
    world = model.start()
    world["Card.strike.damage"] = 10
    world.step()
    assert (world["dealt"], world["Card.strike.damage"]) == (50, 10)
    assert list(model.run().metrics)[1:] == ["cost[strike]", "cost[bash]", "cost[mr_mime]"]
    (table,) = cli("params", cards, "--json").json["tables"]
    assert table["rows"][2] == {
        "name": "mr_mime",
        "shown": "Mr. Mime",
        "cells": {"cost": 0, "damage": 1},
    }
    assert "5 (sheet has 2)" in cli("params", cards, "--set=Card.bash.cost=5").out


def test_hover_and_completion(cards, tmp_path):
    path, text = tmp_path / cards, RULES + "const X = Card.bash.cost\n"
    analysis = Analysis(path, {path: text})
    row, column = (analysis.mention_at(text.rindex(word)) for word in ("bash", "cost"))
    assert row.declared.place == "cards.csv:3"
    assert analysis.describe(row).doc == "cost = 2, damage = 8"
    assert analysis.describe(column).doc == "In energy."
    for typed, names in (
        ("Card.", ["strike", "bash", "mr_mime"]),
        ("Card.bash.", ["cost", "damage"]),
    ):
        line = f"{RULES}const X = {typed}"
        assert [each.name for each in complete(path, {path: line}, len(line))] == names


LUCK = """
table Item from "items.csv":
    odds: float
var bag: list[Item] = [item for item in Item where item.odds > 1]
metric one = pick(Item).odds
metric weighted = pick(i in Item weight i.odds)?.odds
metric top = first(shuffled(bag))?.odds
metric some = sum(i.odds for i in sample(Item, 2))
metric lucky = highest(random() for i in Item)?.odds
"""


@pytest.mark.parametrize("size", [10, 100])
def test_luck_goes_by_a_rows_name(model, write, size):
    def draws(rows):
        write("items.csv", "name,odds\n" + "".join(f"item {n},{n}\n" for n in rows))
        series = model(LUCK, ticks=150).run().series
        return np.array([series[name] for name in ("one", "weighted", "top", "some", "lucky")])

    rows = list(range(1, size + 1))
    usual = draws(rows)
    assert abs(usual[0].mean() - (size + 1) / 2) < 4 * size / 12**0.5 / 150**0.5
    assert np.array_equal(draws(random.Random(1).sample(rows, size)), usual)
    # A newcomer takes about one draw in `size`, and may unseat those in its bucket.
    assert ((draws([2.5, *rows]) == usual).mean(axis=1) > 0.7).all()


def test_two_indexes_over_entities_and_rows(cards, model):
    rules = RULES + "kind Foe:\n    hp: int\nmetric hits[f in Foe, c in Card] = f.hp div c.damage"
    spawns = """spawn = [
        { kind = "Foe", name = "rat", fields = { hp = 24 } },
        { kind = "Foe", name = "late", at = "9s" },
    ]"""
    found = model(rules, scenario=spawns, ticks=1).run().metrics
    assert [found[f"hits[rat,{card}]"] for card in ("strike", "bash", "mr_mime")] == [4, 3, 24]
    assert found["hits[late,bash]"] is None


def test_rows_without_a_header_are_numbered(model, write):
    write("levels.txt", "10 1.5\n30 2.5\n")
    rules = (
        'table Level from "levels.txt":\n    pace: float from 2\nmetric pace[n in Level] = n.pace'
    )
    assert model(rules, ticks=0).run().metrics == {"pace[1]": 1.5, "pace[2]": 2.5}


def test_a_sheets_text_stays_text(cli, write):
    name = "[bold]\x1b[31m=1+1<b>"
    write("cards.csv", f"name,cost\n{name},1\n=cmd(),2\n")
    write("main.rules", RULES + "setup:\n    for card in Card:\n        log card\n")
    for command in (
        ["params"],
        ["run", *QUICK],
        ["diff", "--change=Card.*.cost=7", "--seeds=2", *QUICK],
    ):
        finished = cli(command[0], "main.rules", *command[1:])
        assert "[bold]" in finished.out + finished.err and "\x1b" not in finished.out + finished.err
    assert json.dumps(name)[1:-1] in cli("params", "main.rules", "--json").out


@pytest.mark.parametrize(
    ("sheet", "flags", "words"),
    [
        (
            "name,id,cost\nA,a,1\nA,b,2\n",
            [],
            ["two rows of `Card` are named `A`", 'by "id"', "cards.csv:3"],
        ),
        ("name,cost\nA,\nB,2\n", [], ["`A`", "cards.csv:2"]),
        ("name,cost\nA,1\n,2\n", [], ["has no name", "cards.csv:3"]),
        ("name,Cost ($)\nA,1\n", [], ["has no column `cost`", 'write `from "Cost ($)"`']),
        ("name,cots\nA,1\n", [], ["has no column `cost`", "did you mean `cots`"]),
        ("name,cost\nA,1.5\n", [], ["whole number", "cards.csv:2"]),
        ("name,cost\n", [], ["has no rows"]),
        (CARDS, ["--set=Card.bsah.cost=1"], ["no row named `bsah`", "`bash`"]),
        (CARDS, ["--set=Card.bash.cots=1"], ["no column named `cots`", "`cost`"]),
        (CARDS, ["--set=Card.bash=1"], ["is not a cell"]),
        (CARDS, ["--set=Card.bash.cost=high"], ["`Card.bash.cost`: expected a"]),
        (CARDS, ["--with=other.csv"], ["has no column `cost`"]),
    ],
)
def test_mistakes(cards, cli, write, sheet, flags, words):
    write("cards.csv", sheet)
    write("other.csv", "name,hp\nrat,1\n")
    finished = cli("run", cards, *flags)
    assert finished.code == 2 and [each for each in words if each not in finished.err] == []


def test_a_default_does_not_hide_a_misspelt_heading(cards, cli, write):
    write("cards.csv", "name,cost,damge\nA,1,2\n")
    assert 'write `from "damge"`' in cli("run", cards, *QUICK).err
