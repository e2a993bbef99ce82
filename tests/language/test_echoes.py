"""One cause gets one error, however many places show it."""

import pytest

import rulesim

PRELUDE = """kind Fighter:
    hp: int
    rival: Fighter?
var xs: list[int]
var boss: Fighter?
fn twice(x: int) -> int:
    return 2 * x
fn rest() for Fighter:
    hp += 1
"""
USES_OF_A_NUMBER = [
    "log n + 1",
    "log -n",
    "log 2.5 * n",
    "log n > 3",
    "log 3.5 <= n",
    "log twice(n)",
    "log min(n, 3)",
    "log sqrt(n)",
    "log xs[n]",
    "log xs[n:]",
    "log [1, n]",
    "log length((n, 1))",
    "log count(range(n))",
    "log sum(x * n for x in xs where x > n)",
    "hp = n",
    "hp -= n",
    "hp = 0 if hp > 3 else n",
    "xs += n",
    "n += 1",
    "let k: int = n",
    "spawn Fighter(hp = n)",
    "if n: pass",
]


@pytest.fixture
def errors(model):
    def errors(head, *lines):
        with pytest.raises(rulesim.InputError) as caught:
            model(PRELUDE + "\n    ".join([head, *lines]))
        return caught.value.diagnostics

    return errors


def test_an_optional_local_is_reported_at_its_first_use(errors):
    uses = ["log foe.hp", "foe.hp -= 1", "hp = foe.hp", "foe.rest()", "if foe.hp > 0: pass"]
    (error,) = errors("rule r for Fighter sequential:", "let foe = pick(Fighter)", *uses)
    assert error.message == "`foe` may be `none`, because it is a `Fighter?`"
    assert (error.span.line, [span.line for span, _ in error.related]) == (12, [11])
    assert "`if let foe = pick(Fighter):`" in error.help
    assert "`let foe = pick(Fighter) else …`" in error.help
    assert error.notes == ["the same problem occurs again on lines 13, 14, 15, 16"]


@pytest.mark.parametrize("first", USES_OF_A_NUMBER)
@pytest.mark.parametrize(
    "start",
    [("rule r for Fighter:", "let n = max(x for x in xs)"), ("fn f(n: int?) for Fighter:", "pass")],
    ids=["local", "parameter"],
)
def test_every_use_of_an_optional_number_is_one_error(errors, start, first):
    (error,) = errors(*start, first.replace("let k", "let j"), *USES_OF_A_NUMBER)
    assert (error.span.line, error.span.text) == (12, "n")
    assert [span.text for span, _ in error.related] == ["n"] and "if let n = " in error.help


def test_the_first_use_is_the_first_as_written(errors):
    (error,) = errors("fn f(n: int?):", "log n + 1 if n > 0 else 0")
    assert error.span.column == 9


@pytest.mark.parametrize("optional", ["rival", "boss", "other.rival"])
def test_an_optional_field_or_var_is_one_error(errors, optional):
    uses = [f"    log {optional}.hp"] * 3
    (error,) = errors("rule r for Fighter:", "for other in Fighter:", *uses)
    assert error.span.text == optional


@pytest.mark.parametrize("use", ["speed", "self.speed", "go()", "count(Wolf)", "random_pos()"])
def test_what_is_not_declared_is_one_error(errors, use):
    (error,) = errors("rule r for Fighter:", *[f"log {use}"] * 14)
    assert error.notes[-1].endswith("lines 12, 13, 14, 15, 16, 17, 18, 19, 20, 21 and 3 more")


def test_a_missing_subject_is_one_error(errors):
    assert len(errors("rule r:", "rest()", "destroy self")) == 1


def test_separate_causes_are_separate_errors(errors):
    block = ["if tick > 0:", "    let foe = pick(Fighter)", "    log foe.hp"]
    calls = ["log pick(Fighter).hp"] * 2
    assert len(errors("rule r:", *block, *block, *calls)) == 4
    assert len(errors("rule a: log boss.hp\nrule b: log boss.hp")) == 2


def test_many_echoes_do_not_hide_a_later_error(errors):
    found = errors("fn f(n: int?):", *["log n + 1"] * 250, "pass\nrule r: log 1 + true")
    assert [each.code for each in found] == ["E0302", "E0301"]


@pytest.mark.parametrize(
    "fixed",
    [
        "rule r:\n    if let foe = pick(Fighter): log foe.hp",
        "rule r:\n    let n = max(x for x in xs) else 0\n    log n + 1",
        "fn f(n: int?):\n    if let n = n: log n + 1",
        "rule r for Fighter:\n    if let rival = rival: log rival.hp",
    ],
)
def test_the_suggested_fixes_are_valid(model, fixed):
    model(PRELUDE + fixed)
