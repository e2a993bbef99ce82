"""Players that look ahead: their speed and strength, against OpenSpiel's C++ search and plain C."""

import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import rulesim as api
from benchmarks.measuring import ROOT, Row, best_of, rulesim

GAMES = ROOT / "benchmarks/workloads/games"
PLAYOUTS = 1000
# For each game, how many to time.
TIMED = {"tic_tac_toe": 100, "connect_four": 10, "pig": 2}
# OpenSpiel ends a game of pig after this many moves.
TICKS = 1000


def _spiel_bot(game, playouts: int, seed: int, solves: bool):
    import pyspiel

    rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
    return pyspiel.MCTSBot(game, rollouts, 2.0, playouts, 1000, solves, seed, False)


def _spiel_seconds(name: str, games: int) -> float:
    """The seconds for one simulation, over whole games against itself."""
    import pyspiel

    game, luck, searches, seconds = pyspiel.load_game(name), random.Random(1), 0, 0.0
    # A search that solves stops early, so its simulations could not be counted.
    bot = _spiel_bot(game, PLAYOUTS, 1, solves=False)
    for _ in range(games):
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node() or len(state.legal_actions()) == 1:
                state.apply_action(luck.choice(state.legal_actions()))
                continue
            started = time.perf_counter()
            action = bot.step(state)
            seconds, searches = seconds + time.perf_counter() - started, searches + 1
            state.apply_action(action)
    return seconds / (searches * PLAYOUTS)


def _play(name: str, games: int, first: int, second: int) -> dict:
    skills = {"first_skill": first, "second_skill": second, "ticks": TICKS}
    return rulesim("run", GAMES / f"{name}.rules", "--jobs", 1, "--seeds", games, **skills)


def _own_seconds(name: str, games: int) -> float:
    report = _play(name, games, PLAYOUTS, PLAYOUTS)
    searches = sum(run["metrics"]["searches"] for run in report["runs"])
    return report["seconds"]["run"] / (searches * PLAYOUTS)


def speed() -> Iterator[Row]:
    yield ["game", "playouts a second", "the rival's", "rulesim / rival"]
    for name, games in TIMED.items():
        rivals = partial(_own_seconds, name, games), partial(_spiel_seconds, name, games)
        own, theirs = best_of(5, *rivals)
        yield [name, f"{1 / own:,.0f}", f"OpenSpiel {1 / theirs:,.0f}", f"{theirs / own:.2f}"]
    with tempfile.TemporaryDirectory() as folder:
        program, games = Path(folder, "deck"), 500
        subprocess.run(["gcc", "-O2", "-o", program, GAMES / "deck_lookahead.c"], check=True)
        own, theirs = best_of(
            5,
            lambda: rulesim("run", "deck", "--jobs", 1, "--seeds", games, skill=128)["seconds"][
                "run"
            ],
            lambda: float(
                subprocess.check_output([program, str(games), "128", "6", "130"]).split()[2]
            ),
        )
    yield [
        "deck, games a second",
        f"{games / own:,.0f}",
        f"C {games / theirs:,.0f}",
        f"{theirs / own:.2f}",
    ]


def points_against_spiel(playouts: int, games: int) -> float:
    """Our share of the points in connect four, going first in every other game."""
    import pyspiel

    game, model, points = (
        pyspiel.load_game("connect_four"),
        api.load(GAMES / "connect_four.rules"),
        0.0,
    )
    model = model.set(first_skill=playouts, second_skill=playouts)
    for seed in range(games):
        bot, seat = _spiel_bot(game, playouts, seed, solves=True), seed % 2
        state, world = game.new_initial_state(), model.start(seed + 1)
        while not state.is_terminal():
            if state.current_player() != seat:
                world["given"] = bot.step(state)
            world.step()
            state.apply_action(world["column"])
        assert world["winner"] == {1: 1, -1: 2, 0: 0}[state.returns()[0]]
        points += (state.returns()[seat] + 1) / 2
    return points / games


def _share(report: dict, *metrics: str) -> float:
    return statistics.fmean(any(run["metrics"][m] for m in metrics) for run in report["runs"])


def strength() -> Iterator[Row]:
    yield ["game", "playouts", "result", "games"]
    games = 2000
    drawn = 1 - _share(_play("tic_tac_toe", games, PLAYOUTS, PLAYOUTS), "first_wins", "second_wins")
    yield ["tic-tac-toe, against itself", f"{PLAYOUTS:,}", f"{drawn:.1%} drawn", f"{games:,}"]
    for seat, other, skills in (
        ("first", "second", (PLAYOUTS, 0)),
        ("second", "first", (0, PLAYOUTS)),
    ):
        report = _play("tic_tac_toe", games, *skills)
        result = (
            f"{_share(report, f'{seat}_wins'):.1%} won, {_share(report, f'{other}_wins'):.2%} lost"
        )
        yield [
            f"tic-tac-toe, going {seat} against random play",
            f"{PLAYOUTS:,}",
            result,
            f"{games:,}",
        ]
    for playouts, count in ((50, 1000), (400, 1000), (PLAYOUTS, 600), (10_000, 100)):
        result = f"{points_against_spiel(playouts, count):.0%} of the points"
        yield ["connect four, against OpenSpiel", f"{playouts:,}", result, f"{count:,}"]
    for skill in (0, 8, 32, 128):
        won = _share(rulesim("run", "deck", "--seeds", 4000, skill=skill), "won")
        yield ["deck", str(skill), f"{won:.1%} won", "4,000"]
