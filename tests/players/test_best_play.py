"""Players find the best play in games whose value is known."""

import numpy as np
import pytest
from conftest import ROOT

import rulesim


def world_player(wants, playouts, more=""):
    return f"player:\n    wants {wants}\n    playouts {playouts}\n    sees all\n{more}\n"


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= 4 * values.std() / len(values) ** 0.5


def test_tic_tac_toe_is_drawn_against_itself_and_not_lost_to_chance():
    game = rulesim.load(ROOT / "benchmarks/workloads/games/tic_tac_toe.rules")
    both = game.set(first_skill=1000, second_skill=1000).run_many(200).metrics
    assert (both["first_wins"] + both["second_wins"]).mean() <= 0.03
    assert game.set(first_skill=1000).run_many(300).metrics["second_wins"].mean() <= 0.005
    assert game.set(second_skill=1000).run_many(400).metrics["first_wins"].mean() <= 0.005


def test_a_die_is_thrown_again_when_that_pays(model):
    """With two more throws, keep 5 or 6; with one, keep 4 to 6. That gives 14/3."""
    rules = """
var kept = 0
rule play:
    kept = random_int(1, 6)
    for i in range(2):
        if choose([true, false]) == true:
            break
        kept = random_int(1, 6)
metric kept = kept
"""
    game = model(world_player("kept", 1000) + rules, "native", ticks=1)
    assert_mean(game.run_many(6000).metrics["kept"], 14 / 3)


def test_a_gambler_in_an_unfair_game_stakes_boldly(model):
    """Bold play is best (Dubins and Savage), and the habit's timid play is far worse."""
    rules = """
var purse = 3
rule bet:
    let stake = choose(-n for n in range(1, min(purse, 8 - purse) + 1)) else 0
    purse += stake if chance(1 / 3) else -stake
metric won = purse == 8
stop when purse == 0 or purse == 8
"""
    game = model(world_player("won", 2000) + rules, "native", ticks=200)
    # 3 goes to 6, which wins at once or falls to 4.
    assert_mean(game.run_many(1500).metrics["won"], 1 / 3 * (1 / 3 + 2 / 3 * 1 / 3))


def test_each_of_three_players_serves_itself(model):
    """Each picks two of the six digits that settle the prizes. Backward induction solves it."""
    rules = """
        param prizes: list[int] = [0]
        kind Seat:
            number: int
        player for Seat:
            wants prizes[3 * digits + number]
            playouts 20000
            sees all
        var digits = 0
        setup:
            for i in range(3):
                spawn Seat(number = i)
        rule take for Seat sequential by number:
            let digit = choose(range(2)) else 0
            digits = 2 * digits + digit
        metric digits = digits
    """
    game = model(rules, "native", ticks=2)
    for seed in range(10):
        random = np.random.default_rng(seed)
        prizes = np.stack([random.permutation(64) for _ in range(3)], axis=1)

        def end(digits, turn, prizes=prizes):
            if turn == 6:
                return digits
            ends = [end(2 * digits + digit, turn + 1) for digit in range(2)]
            return max(ends, key=lambda each: prizes[each, turn % 3])

        assert game.set(prizes=prizes.ravel().tolist()).run().metrics["digits"] == end(0, 0)


@pytest.mark.parametrize("scale", ["* 1e-200", "* 1e300", "+ 1e12", "- 7"])
def test_wants_may_be_on_any_scale(model, scale):
    """Only 2 and then 0 opens the lock, and any other first digit gets a little."""
    rules = """
var prize = 0.0
rule dial:
    let first = choose(range(3)) else 0
    let second = choose(range(3)) else 0
    prize = 0.5 if first != 2 else int(second == 0)
metric prize = prize
"""
    game = model(world_player(f"prize {scale}", 150) + rules, ticks=1)
    assert game.run_many(5).metrics["prize"].tolist() == [1] * 5


def test_a_habit_gives_way_to_a_sure_gain_however_large_the_stakes(model):
    rules = """
var got = 0
rule play: got = choose(-abs(n) for n in [0, 1, -1000000]) else 0
metric got = got
"""
    assert model(world_player("got", 6) + rules, ticks=1).run().metrics["got"] == 1


def test_a_habit_is_not_given_up_for_luck(model):
    """Where all options are as good, chance alone would keep the habit one time in four."""
    rules = """
var got = 0
var luck = 0.0
rule play:
    got = choose(n for n in range(4)) else 0
    luck = uniform(0, 1, key = got)
metric kept = got == 3
"""
    game = model(world_player("luck", 40) + rules, ticks=1)
    assert game.run_many(300).metrics["kept"].mean() > 0.4


@pytest.mark.parametrize(("horizon", "taken"), [("2s", 1), ("2.4s", 1), ("2.5s", 10), ("9s", 10)])
def test_a_player_counts_only_what_comes_within_its_horizon(model, horizon, taken):
    rules = """
event Pay
var gold = 0
rule invest where tick == 1:
    if choose([true, false]) == true:
        send Pay after 2.5s
    else:
        gold += 1
on Pay: gold += 10
metric gold = gold
"""
    game = model(world_player("gold", 4, f"    horizon {horizon}") + rules, ticks=9)
    assert game.run().metrics["gold"] == taken


def test_the_best_chance_is_chosen_among_many(model):
    rules = """
var taken = 0
var won = false
rule play:
    taken = choose(range(50)) else 0
    won = chance(90% if taken == 37 else 30%)
metric taken = taken
"""
    game = model(world_player("won", 1000) + rules, ticks=1)
    assert game.run_many(4).metrics["taken"].tolist() == [37] * 4


def test_a_player_does_not_count_on_knowing_a_secret_later(model):
    """A blind call wins 1/2, which is less than the sure 0.7. A search that peeked would call."""
    rules = """
        player:
            wants prize
            playouts 300
            sees prize
            guess: coin = chance(50%)
        var coin = chance(50%)
        var prize = 0.0
        rule play:
            if choose([true, false]) == true:
                prize = 0.7
            else:
                prize = int(choose([true, false]) == coin)
        metric prize = prize
    """
    prizes = model(rules, ticks=1).run_many(10).metrics["prize"]
    assert prizes.tolist() == [0.7] * 10


def test_a_rival_is_not_expected_to_know_the_players_own_secret(model):
    """A rival's blind call misses half the time, which is worth more than the sure 0.25."""
    rules = """
        kind Seat:
            coin: bool = chance(50%)
            score: float
        player for Seat:
            wants score
            playouts 1000
            sees coin, score, has_dared
            guess:
                for rival in Seat where rival != self:
                    rival.coin = chance(50%)
        var has_dared = false
        setup:
            spawn Seat
            spawn Seat
        fn dare() for Seat:
            has_dared = choose([false, true]) else false
            score = 0.25
        fn call(hider: Seat) for Seat:
            let called = choose([false, true])
            score = int(called == hider.coin)
            hider.score = 1 - score
        rule play:
            if let hider = first(Seat), caller = last(Seat):
                hider.dare()
                if has_dared:
                    caller.call(hider)
        metric dared = has_dared
    """
    assert model(rules, "native", ticks=1).run_many(100).metrics["dared"].mean() > 0.95
