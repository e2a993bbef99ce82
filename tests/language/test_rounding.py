"""`round`, `round_down` and `round_up` against exact fractions."""

import math
from fractions import Fraction

import pytest

ROUNDINGS = ("round", "round_down", "round_up")
GRID = """
param amounts: list[int] = []
param shares: list[float] = []
kind Bonus:
    share: float
    rounded: list[int]
setup:
    for share in shares:
        let bonus = spawn Bonus(share = share)
        for amount in amounts:
            for factor in [bonus.share, 1 + bonus.share, 1 - bonus.share]:
                let x = amount * factor
                bonus.rounded += [round(x), round_down(x), round_up(x)]
"""


def exactly_rounded(x):
    nearest = math.floor(abs(x) + Fraction(1, 2))
    return [nearest if x > 0 else -nearest, math.floor(x), math.ceil(x)]


def check_grid(loaded, amounts, shares):
    world = loaded.set(amounts=amounts, shares=[float(share) for share in shares]).start()
    for bonus, share in zip(world.entities("Bonus"), shares, strict=True):
        exact = [amount * factor for amount in amounts for factor in (share, 1 + share, 1 - share)]
        assert bonus["rounded"] == [n for x in exact for n in exactly_rounded(x)], share


@pytest.mark.parametrize("precision", ["double", "single"])
def test_whole_percentages_of_ints_round_as_exact_fractions_do(model, engine, precision):
    amounts = [-1050, -50, -25, 0, 1, 10, 30, 50, 75, 100, 150, 1001, 4950]
    shares = [Fraction(percent, 100) for percent in range(151)]
    check_grid(model(GRID, engine, precision=precision), amounts, shares)


def test_fine_percentages_of_large_ints_round_as_exact_fractions_do(model, engine):
    amounts = [10**power + more for power in range(4, 10) for more in (-1, 0, 1, 5000)]
    shares = [Fraction(parts, 10_000) for parts in (*range(1, 10_000, 147), 4999, 5001, 9999)]
    check_grid(model(GRID, engine), amounts + [-amount for amount in amounts], shares)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("skipped", ["", "all"])
def test_constants_round_alike_folded_or_not(model, engine, precision, skipped, monkeypatch):
    monkeypatch.setenv("RULESIM_SKIP", skipped)
    cases = {
        "50 * (1 + 15%)": "57.5",
        "-50 * (1 + 15%)": "-57.5",
        "100 * (1 + 15%)": "115",
        "100 * (1 + 10%)": "110",
        "0.1 + 0.2 - 0.3": "0",
        "10000000050 * (1 + 15%)": "11500000057.5",
    }
    # These are not a rounding error away from a half or a whole, or are one exactly.
    plain = ["2.4999999", "-2.9999999", "999999999.4999", "999999999.9999", "1000000000000.49"]
    plain += ["1000000000000000.5", "4503599627370497.0", "-9007199254740992.0", "9.0e18"]
    cases |= {text: text for text in plain}
    calls = [f"{name}({text})" for text in cases for name in ROUNDINGS]
    rules = f"param known = [{', '.join(calls)}]\nvar found = [{', '.join(calls)}]"
    world = model(rules, engine, precision=precision).start()
    expected = [n for text in cases.values() for n in exactly_rounded(Fraction(text))]
    assert world["found"] == expected and world["known"] == expected


def test_a_setting_that_scales_an_int_rounds_as_round_does(write, cli):
    amounts = (50, -50, 10, 30, 110, 1050)
    lines = [f"param p{i} = {amount}\nmetric m{i} = p{i}" for i, amount in enumerate(amounts)]
    write("a.rules", "\n".join(lines))
    for written, factor in {"1.15": "1.15", "115%": "1.15", "0.35": "0.35", "105%": "1.05"}.items():
        settings = [f"--set=p{i}*={written}" for i in range(len(amounts))]
        found = cli("run", "a.rules", "--ticks=0", "--engine=closures", "--json", *settings).json
        expected = [exactly_rounded(amount * Fraction(factor))[0] for amount in amounts]
        assert list(found["runs"][0]["metrics"].values()) == expected
