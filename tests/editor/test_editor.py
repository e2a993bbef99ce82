"""The language server over standard input and output, the schema, the lexer and the starter."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import openpyxl
import pytest
import tomli
from conftest import ROOT
from pygls.uris import from_fs_path
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Keyword, Name, Number, Operator

from rulesim.editor.colours import LEGEND, semantic_tokens
from rulesim.editor.completion import complete
from rulesim.locations import bundled_scenarios

PASTURE = """space 10 by 10 wrap
phases eat, sleep
enum Mood: calm, cross
## How much a <b>bite</b> gives.
param bite = 2.5 in 0..
kind Sheep:
    pos: vec
    ## What it has left.
    energy: float
    mood: Mood
## Whether it needs to eat.
fn is_hungry() -> bool for Sheep:
    return energy < 3
"""
MAIN = """use "pasture"
rule graze for Sheep in eat where is_hungry():
    let gain = bite * 2
    log "🐑", gain, energy
    mood = cross if chance(50%) else calm
"""
PLAYER = "player for Sheep:\n    wants energy\n    playouts 1\n"
PROCESS = "var desk: resource = 1\nevent Ring\nsetup:\n    wait 1s\n"


class Editor:
    def __init__(self):
        command = [sys.executable, "-m", "rulesim", "lsp"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.serial, self.texts = 0, {}
        self.capabilities = self.ask("initialize", capabilities={}, processId=None)["capabilities"]
        self.tell("initialized")

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self, wanted):
        while True:
            headers = b"".join(iter(self.process.stdout.readline, b"\r\n"))
            message = json.loads(self.process.stdout.read(int(re.search(rb"\d+", headers)[0])))
            assert "error" not in message and message.get("method") != "window/showMessage"
            if wanted(message):
                return message

    def tell(self, method, **params):
        self.send(method=method, params=params)

    def ask(self, method, **params):
        self.serial += 1
        self.send(id=self.serial, method=method, params=params or None)
        return self.receive(lambda message: message.get("id") == self.serial)["result"]

    def type(self, name, text):
        """Nothing is saved."""
        document = {"uri": uri(name), "version": self.serial}
        if name in self.texts:
            changes = [{"text": text}]
            self.tell("textDocument/didChange", textDocument=document, contentChanges=changes)
        else:
            self.tell(
                "textDocument/didOpen",
                textDocument=document | {"languageId": "rules", "text": text},
            )
        self.texts[name] = text

    def mistakes(self, name, count):
        def is_wanted(message):
            told = message.get("params", {})
            return told.get("uri") == uri(name) and len(told["diagnostics"]) == count

        return self.receive(is_wanted)["params"]["diagnostics"]

    def at(self, method, name, after):
        """With the cursor at the end of that text. Editors count UTF-16 units."""
        lines = (self.texts[name].partition(after)[0] + after).split("\n")
        position = {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}
        return self.ask(
            f"textDocument/{method}", textDocument={"uri": uri(name)}, position=position
        )


def uri(name):
    return from_fs_path(str(Path(name).resolve()))


@pytest.fixture
def editor(write):
    write("my pasture/pasture.rules", PASTURE)
    write("my pasture/main.rules", MAIN)
    editor = Editor()
    yield editor
    editor.process.kill()


@pytest.mark.timeout(120)
def test_an_editors_day(editor):
    main, pasture, scenario = (f"my pasture/{n}" for n in ("main.rules", "pasture.rules", "a.toml"))
    editor.type(main, MAIN.replace("\n", "\r\n"))
    assert editor.mistakes(main, 0) == []

    def hover(after):
        return editor.at("hover", main, after)["contents"]["value"]

    assert (
        hover("= bi")
        == "```rules\nparam bite: float = 2.5 in 0..\n```\nHow much a \\<b\\>bite\\</b\\> gives."
    )
    assert hover("gain, e") == "```rules\nenergy: float\n```\nWhat it has left."
    assert "gain: float" in hover('", ga') and "chance(p: float) -> bool" in hover("if cha")
    assert "fn is_hungry() -> bool for Sheep" in hover("is_h") and "needs to eat" in hover("is_h")
    places = {'"past': 0, "in ea": 1, "= cro": 2, "= bi": 4, "for Sh": 5, "gain, e": 8, "is_h": 11}
    for after, line in places.items():
        found = editor.at("definition", main, after)
        assert (found["uri"], found["range"]["start"]["line"]) == (uri(pasture), line)

    editor.type(pasture, PASTURE.replace("energy", "energie"))
    (mistake,) = editor.mistakes(main, 1)
    assert "did you mean `energie`?" in mistake["message"]
    assert mistake["range"] == {
        "start": {"line": 3, "character": 20},
        "end": {"line": 3, "character": 26},
    }
    (fix,) = editor.ask(
        "textDocument/codeAction",
        textDocument={"uri": uri(main)},
        range=mistake["range"],
        context={"diagnostics": [mistake]},
    )
    assert fix["edit"]["changes"] == {
        uri(main): [{"range": mistake["range"], "newText": "energie"}]
    }
    editor.type(pasture, PASTURE)
    editor.mistakes(main, 0)

    editor.type(main, MAIN + "    if any(s in near(Sheep, 2) where s.")
    offered = {each["label"]: each for each in editor.at("completion", main, "where s.")}
    assert list(offered) == ["pos", "energy", "mood", "is_hungry"]
    assert (offered["energy"]["detail"], offered["energy"]["documentation"]) == (
        "float",
        "What it has left.",
    )

    editor.type(main, MAIN)
    editor.type(scenario, 'rules = "main.rules"\n[params]\nbite = -1')
    assert "expected a value in 0.." in editor.mistakes(scenario, 1)[0]["message"]
    editor.ask("shutdown")
    editor.tell("exit")
    assert editor.process.wait() == 0


@pytest.mark.parametrize(
    ("typed", "wanted", "unwanted"),
    [
        ("    energy += ga", {"gain", "bite", "energy", "sqrt", "is_hungry", "true"}, {"rule"}),
        ("    ", {"let", "spawn", "gain"}, {"rule"}),
        ("    if mood == ", {"calm", "cross"}, set()),
        ("    mood = Mood.", {"calm", "cross"}, {"gain"}),
        ("    pos.", {"x", "y"}, {"gain"}),
        ("    spawn ", {"Sheep"}, {"gain", "Mood"}),
        ("    spawn Sheep(pos = (1, 2), ", {"energy", "mood"}, {"gain"}),
        ("    for s in near(", {"Sheep"}, {"gain"}),
        ("ru", {"rule", "kind"}, {"gain"}),
        ("rule more for ", {"Sheep"}, {"bite"}),
        ("rule more for Sheep in ", {"eat", "sleep"}, {"bite"}),
        ("metric m = ne", {"never"}, set()),
        ("metric m = 1 for s in Sheep by s.", {"energy", "mood"}, {"bite"}),
        ("metric m = 1 for s in ", {"Sheep"}, set()),
        ("var n: ", {"int", "Mood"}, {"bite"}),
        ("metric m = count(s in Sheep where s.", {"energy"}, {"bite"}),
        ("player for Sheep:\n    ", {"wants", "sees", "guess"}, {"let"}),
        (f"{PLAYER}    sees ", {"energy", "all"}, {"bite"}),
        (f"{PLAYER}    horizon ", {"energy", "bite"}, {"gain"}),
        (f"{PLAYER}    guess:\n        ", {"energy", "let"}, {"wants"}),
        ('use "', {"pasture", "std/steering"}, {"main"}),
        ("    # a ", set(), {"gain", "if"}),
        ("var desk: ", {"resource"}, {"bite"}),
        (f"{PROCESS}    ", {"wait", "using", "desk"}, {"rule"}),
        (f"{PROCESS}    wait for ", {"Ring"}, {"bite", "desk"}),
        (f"{PROCESS}    let n = desk.", {"busy", "waiting", "utilisation"}, {"bite"}),
    ],
)
def test_completion_knows_what_could_stand_there(write, typed, wanted, unwanted):
    write("pasture.rules", PASTURE)
    path = Path(write("main.rules", MAIN)).resolve()
    names = {each.name for each in complete(path, {path: f"{MAIN}{typed}\n"}, len(MAIN + typed))}
    assert wanted <= names and not unwanted & names


@pytest.mark.parametrize("name", [n for n in bundled_scenarios() if "huge" not in n])
def test_the_schema_takes_each_bundled_scenario(cli, name):
    schema = cli("schema", name).json
    jsonschema.Draft7Validator.check_schema(schema)
    jsonschema.validate(tomli.loads(bundled_scenarios()[name].read_text(encoding="utf-8")), schema)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ('[params]\nslow_factor = "20%"', True),
        ("[params]\nslow_factor = 2", False),
        ("[params]\nslow_facter = 0.2", False),
        ("[params]\nwave_scale = 1.5", False),
        ('[[spawn]]\nkind = "Tower"\nfields = { reach = 1 }', True),
        ('[[spawn]]\nkind = "Wall"\nfields = { reach = 1 }', False),
        ('[[spawn]]\nkind = "Wall"\nbehaviors = ["Pierce"]', False),
        ("[limits]\nentities = 0", False),
        ('[diff]\nacross = "slow_factor=0.4,0.5"', True),
        ("[diff.across]\nslow_factor = [0.4, 0.5]", True),
        ("[diff]\nacross = 3", False),
    ],
)
def test_the_schema_knows_the_models_own_names(cli, text, is_valid):
    schema = cli("schema", "tower-defense").json
    assert jsonschema.Draft7Validator(schema).is_valid(tomli.loads(text)) == is_valid
    assert (
        "slowed enemy"
        in schema["definitions"]["params"]["properties"]["slow_factor"]["description"]
    )


def test_the_lexer_is_found_by_pygments_and_tells_keywords_from_names():
    lexer = get_lexer_for_filename("a.rules")
    for path in ROOT.glob("rules/**/*.rules"):
        text = path.read_text(encoding="utf-8")
        tokens = list(lexer.get_tokens(text))
        assert "".join(each for _, each in tokens) == text and Error not in dict(tokens)
    tokens = lexer.get_tokens("rule go for A every 2s where a.kind > 5%:\n    priority = 1")
    assert [kind for kind, text in tokens if text.strip(" \n:.")] == [
        *(Keyword.Declaration, Name.Function, Keyword, Name, Keyword, Number, Keyword, Name, Name),
        *(Operator, Number, Name, Operator, Number),
    ]


def test_the_editor_grammar_names_every_word_of_the_language():
    words = set(
        re.findall(r'"([a-z]+)"', (ROOT / "grammar/rules.lark").read_text(encoding="utf-8"))
    )
    coloured = (ROOT / "grammar/vscode/rules.tmLanguage.json").read_text(encoding="utf-8")
    assert words - set(re.findall(r"[a-z]+", coloured)) == {"tick"}  # it is `ticks?` there


def test_a_new_project_does_all_that_it_says(write, cli, monkeypatch):
    steps = re.findall(r"^  rulesim (.*?)  ", cli("new", "my meadow").out, re.M)
    assert cli("new", "my meadow").code == 2
    monkeypatch.chdir("my meadow")
    assert len(steps) == 6
    for step in [*steps, "check .", "check clever.rules"]:
        if not step.startswith("watch"):
            finished = cli(*step.split(), *["--ticks=40"] * step.startswith("tune"))
            assert (finished.code, finished.err) == (0, "")


@pytest.mark.timeout(120)
def test_places_are_in_the_editors_own_text(editor, write):
    text = "param cafe\u0301 = 1\nparam speed = 2\nmetric m = cafe\u0301 + cafe\u0301 + sped + 1"
    editor.type("other/a.rules", text)
    (found,) = editor.mistakes("other/a.rules", 1)
    # It is asked for before the new text has been checked.
    editor.type("other/a.rules", text := text.replace("m = ", "m = 1 + "))
    (fix,) = editor.ask(
        "textDocument/codeAction",
        textDocument={"uri": uri("other/a.rules")},
        range=found["range"],
        context={"diagnostics": []},
    )
    ((edit,),) = fix["edit"]["changes"].values()
    start, end = (edit["range"][key]["character"] for key in ("start", "end"))
    assert (text.split("\n")[2][start:end], edit["newText"]) == ("sped", "speed")
    told = editor.at("hover", "other/a.rules", "\u0301 + cafe\u0301")
    assert "caf\xe9" in told["contents"]["value"]

    book = openpyxl.Workbook()
    book.active.append(["name", "cost"]), book.active.append(["Bash", "lots"])
    book.save("cards.xlsx")
    editor.type("b.rules", '\ntable Card from "cards.xlsx":\n    cost: int')
    (found,) = editor.mistakes("b.rules", 1)
    assert found["range"]["start"]["line"] == 1 and "cards.xlsx:Sheet!B2: " in found["message"]


@pytest.mark.parametrize("world", ["army", "sir", "colony-sociable", "tower-defense"])
def test_a_project_can_start_from_a_bundled_world(write, cli, world):
    assert cli("new", "own", "--from", world).code == 0
    ours, theirs = (cli("run", each, "--ticks=60", "--json").json for each in ("own", world))
    assert ours["runs"][0]["digest"] == theirs["runs"][0]["digest"]
    assert cli("check", "own").code == 0 and "../" not in Path("own/scenario.toml").read_text()


def test_semantic_tokens_count_as_the_editor_does():
    units = list(
        semantic_tokens('log "🐑", 1\n\n  # é', lambda text: len(text.encode("utf-16-le")) // 2)
    )
    tokens = [(*units[at : at + 3], LEGEND[units[at + 3]]) for at in range(0, len(units), 5)]
    assert tokens == [
        (0, 0, 3, "keyword"),
        (0, 4, 4, "string"),
        (0, 6, 1, "number"),
        (2, 2, 3, "comment"),
    ]
