"""Files as people save them give the clean file's result, or a message that names the cause."""

import pytest

from rulesim.files.encodings import decode

RULES = """## How much each café sells.
param größe = 2
kind Café:
    stock: float = 1
setup:
    for i in range(3):
        spawn Café
rule sell for Café:
    if stock > 0:
        stock += größe
invariant "naïve": count(Café) == 3
metric total = sum(c.stock for c in Café)
"""
SCENARIO = """# Un café.
rules = "my rules/m.rules"
ticks = 4
[params]
"größe" = 5
"""
# Three of them start with 1, and gain 5 in each of 4 ticks.
TOTAL = 3 * (1 + 5 * 4)
FORMS = {
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").replace(" = ", "\t=\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "spaces at line ends": lambda text: text.replace("\n", "  \n \n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, big end first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "accents apart from their letters": lambda text: text.replace("ö", "o\u0308", 1).encode(),
}
RULES_FORMS = {
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "zero-width spaces": lambda text: text.replace("\n", "\n\u200b").encode(),
    "curly quotes": lambda text: text.replace('"naïve"', "“naïve”").encode(),
    "one curly quote": lambda text: text.replace('"naïve"', '“naïve"').encode(),
    "a tab among spaces": lambda text: text.replace("    if stock", "\tif stock").encode(),
    **{
        name: lambda text, name=name: text.replace("stock", name).encode()
        for name in ("запас", "在庫", "ऊर्जा", "พลังงาน", "מלאי")
    },
}


def total(write, cli, rules, scenario):
    write("a folder/my rules/m.rules", rules)
    finished = cli("run", write("a folder/my model.toml", scenario), "--json", "--engine=closures")
    return finished.json["runs"][0]["metrics"]["total"] if finished.out else finished.err


@pytest.mark.parametrize("form", FORMS | RULES_FORMS)
def test_rules(write, cli, form):
    assert total(write, cli, (FORMS | RULES_FORMS)[form](RULES), SCENARIO) == TOTAL


@pytest.mark.parametrize("form", FORMS)
def test_scenarios(write, cli, form):
    assert total(write, cli, RULES, FORMS[form](SCENARIO)) == TOTAL


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ticks = 4", "ticks\xa0= 4", "non-breaking space"),
        ('"my rules/m.rules"', "“my rules/m.rules”", "straight quotes"),
        ('"größe"', "größe", 'needs quotes: "größe"'),
        ("rules/m", "rules\\m", "write `/` in a path"),
        ("= 5", "= 5,5", "decimal point"),
        ("ticks = 4", "ticks: 4", "`=`"),
    ],
)
def test_what_toml_forbids_is_named(write, cli, old, new, cause):
    message = total(write, cli, RULES, SCENARIO.replace(old, new))
    assert cause in message and "my model.toml:" in message


def test_what_is_not_text_is_named(write, cli):
    assert "not text in UTF-8" in total(write, cli, RULES.encode("utf-16-le"), SCENARIO)
    write("a folder/t.xlsx", b"PK\x03\x04\0\0")
    table = '[[spawn]]\nkind = "Café"\ncsv = "t.xlsx"'
    assert "it is damaged" in total(write, cli, RULES, SCENARIO + table)


@pytest.mark.parametrize("text", ["×", "■", "£…", "us■e", "é" * 300, "# coding: cp1252\nÃ©"])
def test_a_short_or_odd_text_is_never_taken_for_another_encoding(text):
    assert decode(text.encode()) == decode(text.encode("utf-16")) == text


@pytest.mark.parametrize("text", ["na£m", "aÉÉÉ", "°o°°n £a t•", "a" * 5000 + "é"])
def test_what_is_not_utf_8_is_windows_1252_however_odd(text):
    assert decode(text.encode("cp1252")) == text
