"""A player never knows the future or a secret, so each of these calls is right only by chance."""

import textwrap

import pytest

import rulesim

SEEDS = 200
CALL = "(choose(range(4)) else 0)"
# Each has the lines of a player, and rules that set `is_right` with a chance of 1 in 4.
GAMES = {
    "a hidden card": (
        "guess: deck = shuffled(deck)",
        f"var deck: list[int] = shuffled(range(4))\nrule r: is_right = {CALL} == deck[0]",
    ),
    "a die not yet thrown": ("", f"rule r: is_right = {CALL} == random_int(0, 3)"),
    "a keyed draw": ("", f"rule r: is_right = {CALL} == random_int(0, 3, key = 7)"),
    "a die of the next tick": (
        "",
        f"var call = 0\nrule r where tick == 1: call = {CALL}\n"
        "rule s where tick == 2: is_right = call == roll(d4) - 1",
    ),
    "a default not yet drawn": (
        "",
        f"kind Die:\n    face: int = random_int(0, 3)\nrule r:\n    let call = {CALL}\n"
        "    let die = spawn Die\n    is_right = call == die.face",
    ),
    "a draw in an event that waits": (
        "",
        f"event Throw\nvar call = 0\nsetup: send Throw after 1.5s\n"
        f"rule r where tick == 1: call = {CALL}\non Throw: is_right = call == random_int(0, 3)",
    ),
    "a wait that is guessed": (
        "guess:\n        cancel Bell\n        send Bell after uniform(0.1, 0.9)",
        "event Bell\nvar call = 0\n"
        f"setup:\n    send Bell after uniform(0.1, 0.9)\n    call = {CALL}\n"
        "on Bell: is_right = call == floor((now - 0.1) * 5)",
    ),
    "who goes next": (
        "",
        "kind Seat:\n    number: int\nvar calls: list[int]\nvar turns = 0\n"
        "setup:\n    for i in range(5): spawn Seat(number = i)\n"
        "rule r for Seat sequential where tick == 1:\n    turns += 1\n"
        "    if turns == 1: calls += choose(n in range(5) where n != number) else 0\n"
        "    if turns == 2: is_right = number in calls",
    ),
}


@pytest.mark.parametrize("name", GAMES)
def test_a_call_is_right_only_by_chance(model, name):
    guess, rules = GAMES[name]
    head = "player for Seat" if "Seat" in rules else "player"
    player = f"{head}:\n    wants is_right\n    playouts 12\n    sees all\n    {guess}\n"
    game = model(f"{player}var is_right = false\n{rules}\nmetric right = is_right", ticks=2)
    share = game.run_many(SEEDS).metrics["right"].mean()
    assert abs(share - 1 / 4) < 4 * (3 / 16 / SEEDS) ** 0.5


def test_what_is_seen_is_used(model):
    _, rules = GAMES["a hidden card"]
    player = "player:\n    wants is_right\n    playouts 12\n    sees deck, is_right\n"
    game = model(f"{player}var is_right = false\n{rules}\nmetric right = is_right", ticks=1)
    assert game.run_many(20).metrics["right"].all()


def test_a_field_that_is_guessed_for_oneself_is_hidden_on_the_others_too(model):
    rules = f"""
        kind Seat:
            deck: list[int] = shuffled(range(4))
            is_right: bool
        player for Seat:
            wants is_right
            playouts 12
            sees is_right
            guess: deck = shuffled(deck)
        setup:
            spawn Seat
            spawn Seat
        rule r for Seat sequential:
            if let rival = first(s in Seat where s != self):
                is_right = {CALL} == rival.deck[0]
        metric right = mean(int(s.is_right) for s in Seat)
    """
    share = model(rules, ticks=1).run_many(SEEDS).metrics["right"].mean()
    assert abs(share - 1 / 4) < 4 * (3 / 32 / SEEDS) ** 0.5


@pytest.mark.parametrize(
    ("secret", "rules"),
    [
        ("x", "var x = random()"),
        ("x", "var x = 0\nsetup:\n    if chance(50%): x = 1"),
        ("x", "var x = 0\nsetup:\n    if chance(50%): return\n    x = 1"),
        ("x", "var x = 0\nsetup:\n    while chance(50%): x += 1"),
        ("x", "var x = 0.0\nfn keep(n: float): x = n\nsetup: keep(random())"),
        (
            "x",
            "var x = 0.0\nevent E:\n    n: float\non E as e: x = e.n\nsetup: raise E(n = random())",
        ),
        ("x", "var x: list[int] = [0, 0]\nsetup: x[random_int(0, 1)] = 1"),
        ("x", "var x: timer\nsetup: x = exponential(1s)"),
        ("x", "kind K:\n    x: int\nsetup:\n    if let k = pick(K): k.x = 1"),
        ("mine", "space 3 by 3 wrap\ncells:\n    mine: bool = chance(10%)"),
        ("x", "var x = 0\nkind K:\n    n: int\nrule s for K sequential by 0: x = n"),
        ("n", "kind K:\n    n: int\nrule s for K sequential: n = 1 + sum(k.n for k in K)"),
        ("x", "var x = 0\nkind K:\n    n: int\nrule s for K sequential:\n    x += 1\n    n = x"),
        ("E", "kind K\nevent E\non E: got = 0\nrule s for K sequential: send E after 3s"),
        (
            "B",
            "kind K\nbehavior B for K\n"
            "setup:\n    let k = spawn K\n    spawn K inherit (pick(K) else k)",
        ),
        ("K", "kind K\nsetup:\n    if chance(50%): spawn K"),
        ("B", "kind K\nbehavior B for K\nrule s for K where chance(50%): attach B to self"),
        ("E", "event E\non E: got = 0\nsetup: send E after exponential(1s)"),
    ],
)
def test_a_secret_that_is_neither_seen_nor_guessed_is_refused(model, secret, rules):
    game = """
        var got = 0
        rule r: got = choose(range(2)) else 0
        player:
            wants got
            playouts 2
            sees got"""
    game = f"{rules}{textwrap.dedent(game)}"
    with pytest.raises(rulesim.InputError, match=f"would know .* `{secret}`"):
        model(game)
    assert model(f"{game}, {secret}", ticks=1).run().ticks == 1


DECK = """
var deck: list[int] = shuffled(range(4))
var turns = 0
kind Seat:
    call: int
    speed: float = random()
fn decide() for Seat: call = choose(range(4)) else 0
player for Seat:
    wants call
    playouts 2
    sees call, speed
    guess: deck = shuffled(deck)
"""


@pytest.mark.parametrize(
    "rule",
    [
        "rule r for Seat sequential:\n    for card in deck: decide()",
        "rule r for Seat sequential:\n    for n in range(roll(d6)): decide()",
        "rule r:\n    for s in shuffled(Seat): s.decide()",
        "rule r:\n    for s in Seat by random(): s.decide()",
        "rule r for Seat sequential by deck[call]: decide()",
        "event Go for Seat\non Go: decide()\n"
        "rule r for Seat sequential by random(): send Go to self",
    ],
)
def test_a_secret_may_not_fix_what_comes_after_a_choice(model, rule):
    with pytest.raises(rulesim.InputError, match=r"would know the .* remaining (items|turns)"):
        model(DECK + rule)


@pytest.mark.parametrize(
    "rule",
    [
        "rule r for Seat sequential by speed:\n    decide()\n    turns += 1",
        "rule r:\n    let order = shuffled(Seat)\n    for s in order: s.decide()",
        "rule r for Seat sequential:\n    while let card = pop(deck): decide()",
        "rule r:\n    for s in Seat where chance(50%): s.decide()",
        "rule r for Seat sequential: deck[0] += int(choose(range(4)) == deck[1])",
    ],
)
def test_what_is_seen_or_still_to_be_drawn_may(model, rule):
    assert model(DECK + rule, ticks=1).run().ticks == 1


@pytest.mark.parametrize(
    "line",
    [
        "call = int(deck[0] == choose(range(4)))",
        "call = deck[choose(range(4)) else 0]",
        "call = int(roll(d6) == choose(range(1, 7)))",
        "call = max(deck[0], choose(range(4)) else 0)",
        "call = deck[0] - ask()",
        "deck[deck[0]] = ask()",
    ],
)
def test_a_secret_may_not_be_read_before_a_choice_beside_it(model, line):
    rules = f"{DECK}fn ask() -> int for Seat: return choose(range(4)) else 0\n"
    with pytest.raises(rulesim.InputError, match="before the `choose` in the same expression"):
        model(f"{rules}rule r for Seat sequential: {line}")


@pytest.mark.parametrize(("whose", "is_fair"), [("self", True), ("rival", False)])
def test_a_players_own_hand_may_be_read_before_a_choice(write, cli, whose, is_fair):
    rules = f"""
        kind Seat:
            card: int = random_int(0, 3)
        player for Seat:
            wants 0
            playouts 2
            sees card
            guess:
                for rival in Seat where rival != self: rival.card = random_int(0, 3)
        rule r for Seat sequential:
            for rival in Seat:
                let is_hit = {whose}.card == choose(range(4))
    """
    assert (cli("check", write("a.rules", rules)).code == 0) == is_fair


def test_to_guess_a_field_is_not_to_guess_who_is_there(model):
    rules = """
        kind Bandit:
            hp: int = roll(d6)
        setup:
            if chance(50%): spawn Bandit
        rule r: let way = choose(range(2))
        player:
            wants 0
            playouts 2
            guess:
                for b in Bandit: b.hp = roll(d6)
    """
    with pytest.raises(rulesim.InputError, match="another player's choice: `Bandit`"):
        model(rules)


@pytest.mark.parametrize(("guessed", "is_enough"), [("v.x", True), ("v.y", False)])
def test_a_guess_of_a_part_covers_only_that_part(write, cli, guessed, is_enough):
    rules = f"""
        var v: vec
        setup: v.x = random()
        rule r: let n = choose(range(2))
        player:
            wants 0
            playouts 2
            guess: {guessed} = random()
    """
    assert ("only a part of `v`" not in cli("check", write("a.rules", rules)).err) == is_enough
