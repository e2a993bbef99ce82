"""Whether `tune` finds what is there, with how many runs, and whether its word can be trusted."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

import rulesim
from benchmarks.measuring import Row
from benchmarks.optimum_problems import PUZZLES, Puzzle
from benchmarks.tuning_problems import CASES, Case
from rulesim.scenario.settings.domains import vary_flags
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.estimates import MEAN
from rulesim.study.sweep.running import Sweep
from rulesim.study.tune.columns import MeasureColumn
from rulesim.study.tune.problem import BudgetSpent, Objective, Problem, Trial
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.search import Optimizer
from rulesim.study.tune.space import Space
from rulesim.study.tune.spec import Plan, TuneSpec
from rulesim.study.tune.tuning import Tuning

BUDGET, TRIES = 20_000, 20
# The rivals judge each setting on this many shared seeds.
SEEDS = 64


def problem_of(case: Case, normals: np.ndarray, seed: int) -> Problem:
    def runs(work: list[tuple[dict, range]]) -> list:
        settings = ((np.array([*at.values()], float), seeds) for at, seeds in work)
        found = (case.runs(x, seeds, normals) for x, seeds in settings)
        return [None if each is None else Runs(each) for each in found]

    targets = [(MeasureColumn(at, MEAN, False), *ends) for at, ends in enumerate(case.ranges)]
    objective = None if case.enough is None else (MeasureColumn(-1, MEAN, False), 1)
    return Problem(Space(case.bounds), Objective(targets, objective), runs, BUDGET, seed)


def ours(problem: Problem) -> np.ndarray:
    return Optimizer(problem).run()


def rival(minimise: Callable) -> Callable[[Problem], np.ndarray]:
    """Wrap another optimiser. It gets the same aims, in a unit cube, and ends on reaching them."""

    def solve(problem: Problem) -> np.ndarray:
        space, seen = problem.space, list[tuple[float, int, Trial]]()

        def gaps(units: np.ndarray) -> np.ndarray:
            trial = problem.trial(space.snap(space.from_units(np.clip(units, 0, 1))), SEEDS)
            if not problem.has_scales:
                problem.update_aims(trial)
            found = np.full(problem.target_count + 1, 1e3)
            if trial.runs is not None:
                cost = problem.cost(trial.x, trial.values) if problem.objective.extremum else -20
                misses = problem.residuals(trial.values, problem.aims) / problem.scales
                found = np.append(misses, math.sqrt(max(cost + 20, 0)) / 5)
            seen.append((float(found @ found), len(seen), trial))
            if not found.any() or len(seen) > BUDGET // SEEDS * 3:
                raise BudgetSpent
            return found

        with suppress(BudgetSpent):
            minimise(gaps, space.to_units(space.start), problem.random)
        return min(seen)[2].x

    return solve


@rival
def least_squares(gaps: Callable, start: np.ndarray, random: np.random.Generator) -> None:
    def slopes(at: np.ndarray) -> np.ndarray:
        shifts = np.eye(len(at)) * 0.05
        return np.transpose([(gaps(at + each) - gaps(at - each)) / 0.1 for each in shifts])

    while True:
        optimize.least_squares(gaps, start, slopes, bounds=(0, 1))
        start = random.random(len(start))


@rival
def cma_es(gaps: Callable, start: np.ndarray, random: np.random.Generator) -> None:
    from cmaes import CMA

    bounds = np.tile([0.0, 1.0], (len(start), 1))
    optimiser = CMA(start, 0.2, bounds, seed=int(random.integers(2**31)))
    while True:
        candidates = [optimiser.ask() for _ in range(optimiser.population_size)]
        optimiser.tell([(each, float((gaps(each) ** 2).sum())) for each in candidates])


@rival
def optuna_tpe(gaps: Callable, start: np.ndarray, random: np.random.Generator) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=int(random.integers(2**31)), multivariate=True)
    study = optuna.create_study(sampler=sampler)
    while True:
        trial = study.ask()
        units = np.array([trial.suggest_float(str(at), 0, 1) for at in range(len(start))])
        study.tell(trial, float((gaps(units) ** 2).sum()))


def tried(solve: Callable[[Problem], np.ndarray], make: Callable, tries: int = TRIES) -> str:
    """Return how often the true means at the answer are as wanted, and the median of the runs."""
    normals, solved, used = np.random.default_rng(0).normal(size=(100_003, 56)), 0, []
    for rank in range(tries):
        case = make(np.random.default_rng(rank))
        problem = problem_of(case, normals, 5000 * rank)
        solved += case.is_solved(solve(problem))
        used.append(BUDGET - problem.reserve - problem.runs_left)
    return f"{solved / tries:.0%}, {np.median(used):,.0f}"


def optimisers() -> Iterator[Row]:
    yield ["problem", "`tune`", "least squares", "CMA-ES", "Optuna's TPE"]
    for name, make in CASES.items():
        rivals = (tried(each, make) for each in (ours, least_squares, cma_es))
        # It takes a hundred times as long to choose a setting.
        yield [name, *rivals, tried(optuna_tpe, make, 4)]


def army() -> Iterator[Row]:
    yield ["tries", "met", "true on 3,000 other seeds", "runs: median, most"]
    game, met, true, used = rulesim.load("army"), 0, 0, []
    costs = {f"Unit.{name}.cost": row["cost"] for name, row in game.tables["Unit"].items()}
    for rank in range(TRIES):
        factors = np.random.default_rng(rank).uniform(0.7, 1.3, len(costs))
        off = game.set({n: round(c * k) for (n, c), k in zip(costs.items(), factors, strict=True)})
        found = rulesim.tune(off, ["Unit.*.cost=±40%"], seed=100_000 * rank)
        rates = found.model.measure(["win_rate"], seeds=3000, seed=10**7).values()
        met += found.verdict == "met"
        true += all(0.45 <= each["value"] <= 0.55 for each in rates)
        used.append(found.runs)
    yield [str(TRIES), str(met), str(true), f"{np.median(used):,.0f}, {max(used):,}"]


DUEL = """
param skill = 0.0 in -3..3
param rate = 1.0 in 0.1..10
metric won = chance(1 / (1 + exp(-skill)))
metric wait = exponential(1 / rate)
"""
GROWTH = """
param rate = 0.5 in 0.05..2
param most = 100.0 in 20..2000
param is_noisy = false
var n = 20.0
rule grow:
    let births = max(rate * n * (1 - n / most), 0)
    n += poisson(births) if is_noisy else births
metric n = n
"""


def honesty(trials: int = 200) -> Iterator[Row]:
    yield ["question", "share", "of"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "duel.rules").write_text(DUEL, encoding="utf-8")
        (folder / "growth.rules").write_text(GROWTH, encoding="utf-8")
        truths = _met_and_true(rulesim.load(folder / "duel.rules").set(ticks=0), trials)
        yield ["`met` is true", f"{np.mean(truths):.1%}", f"{len(truths)} searches that said so"]
        for noise in ("of one run", "of counting", "of both"):
            growth = rulesim.load(folder / "growth.rules").set(
                ticks=20, is_noisy=noise != "of counting"
            )
            held = [each for n in range(trials // 2) for each in _fit(growth, noise, folder, n)]
            yield [
                f"a fit's interval holds the truth, with the noise {noise}",
                f"{np.mean(held):.1%}",
                f"{len(held)} intervals",
            ]


def _met_and_true(model: rulesim.Model, trials: int) -> list[bool]:
    """Return whether each verdict of `met` is true. The ranges are narrow for the budget."""
    wanted, truths = {"won": "62%..70%", "p90(wait)": "0.9..1.2"}, []
    for trial in range(trials):
        found = rulesim.tune(model, ["skill", "rate"], targets=wanted, seed=50_000 * trial, jobs=1)
        won, wait = special.expit(found.params["skill"]), math.log(10) / found.params["rate"]
        if found.verdict == "met":
            truths.append(0.62 <= won <= 0.7 and 0.9 <= wait <= 1.2)
    return truths


def _fit(model: rulesim.Model, noise: str, folder: Path, trial: int) -> list[bool]:
    random = np.random.default_rng(trial)
    truth = {"rate": random.uniform(0.3, 0.7), "most": random.uniform(300, 900)}
    series = model.set(truth).run(seed=10**9 + trial).series["n"][1:]
    series = series if noise == "of one run" else random.poisson(series)
    rows = "".join(f"{tick},{value}\n" for tick, value in enumerate(series, 1))
    (path := folder / f"{noise} {trial}.csv").write_text(f"tick,n\n{rows}", encoding="utf-8")
    found = rulesim.tune(model, [*truth], fit=path, budget=4000, seed=5000 * trial, jobs=1)
    return [low <= truth[name] <= high for name, (low, high) in found.intervals.items()]


def _by_tune(model: rulesim.Model, puzzle: Puzzle, seed: int, budget: int | None = None) -> dict:
    wanted = {"maximize": "result", "targets": puzzle.targets, "budget": budget}
    return rulesim.tune(model, puzzle.vary, seed=seed, jobs=1, **wanted).params


def on_a_puzzle(search: Callable[[Problem], np.ndarray]) -> Callable:
    """Wrap another optimiser. It gets the runs that `tune` has by default for its own search."""

    def solve(model: rulesim.Model, puzzle: Puzzle, seed: int) -> dict:
        spec = TuneSpec(vary_flags(puzzle.vary), puzzle.targets, "result")
        plan, execution = Plan(model._studied(seed, None), spec), Execution(jobs=1)
        problem = Tuning(
            plan, Sweep(execution.setup(plan.as_run), plan.measures, execution)
        ).problem
        problem.update_aims(problem.trial(problem.space.start, SEEDS))
        return problem.space.point(search(problem))

    return solve


def _losses(problem: Problem, settings: list, seeds: int) -> list[float]:
    trials = problem.trials_on_new_seeds(np.array(settings, float), seeds, len(settings))
    return [1e3 * penalty + cost for penalty, cost in map(problem.score, trials)]


@on_a_puzzle
def cat_cma(problem: Problem) -> np.ndarray:
    """Run 40 generations of 50. The answer is the middle, or the commonest, of the last."""
    from cmaes import CatCMAwM

    bounds, first = problem.space.bounds, problem.space.bounds[0]
    spaces = {
        "x": [[each.low, each.high] for each in bounds],
        "z": [np.arange(each.low, each.high + 1) for each in bounds],
        "c": [len(each.choices) for each in bounds],
    }
    sort = "c" if first.choices else "z" if first.is_whole else "x"
    seed, seeds = int(problem.random.integers(2**31)), problem.runs_left // 2000
    optimiser = CatCMAwM(**{f"{sort}_space": spaces[sort]}, population_size=50, seed=seed)
    for _ in range(40):
        asked = [optimiser.ask() for _ in range(50)]
        settings = [each.c.argmax(axis=1) if sort == "c" else getattr(each, sort) for each in asked]
        optimiser.tell(list(zip(asked, _losses(problem, settings, seeds), strict=True)))
    return np.mean(settings, axis=0) if sort == "x" else stats.mode(settings).mode.astype(float)


@on_a_puzzle
def tpe(problem: Problem) -> np.ndarray:
    """Try 400 settings, and answer with the best."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=int(problem.random.integers(2**31)))
    study, seeds = optuna.create_study(sampler=sampler), problem.runs_left // 400

    def suggested(trial, bounds) -> float:
        if bounds.choices:
            return trial.suggest_categorical(bounds.name, range(len(bounds.choices)))
        suggest = trial.suggest_int if bounds.is_whole else trial.suggest_float
        return suggest(bounds.name, bounds.low, bounds.high)

    def loss(trial) -> float:
        return _losses(problem, [[suggested(trial, b) for b in problem.space.bounds]], seeds)[0]

    study.optimize(loss, n_trials=400)
    return np.array([*study.best_params.values()], float)


def climbed(solve: Callable, make: Callable, tries: int) -> str:
    """Return how many answers are within a tenth of the possible gain, and how many fell back."""
    near = fallen = 0
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(tries):
            puzzle = make(np.random.default_rng(rank))
            (path := Path(folder, f"{rank}.rules")).write_text(puzzle.rules, encoding="utf-8")
            model = rulesim.load(path).set(ticks=0)
            start = model.run().metrics["truth"]
            answer = model.set(solve(model, puzzle, 10**6 * rank))
            found = answer.run().metrics["truth"]
            judged = answer.test_targets(puzzle.targets, max_seeds=2)
            verdicts = {each["verdict"] for each in judged.values()}
            near += verdicts <= {"met"} and found >= puzzle.best - (puzzle.best - start) / 10 - 1e-9
            fallen += found < start - 1e-9
    return f"{near} of {tries}" + (f"; {fallen} below the start" if fallen else "")


def optima(tries: int = TRIES) -> Iterator[Row]:
    yield ["problem", "`tune`", "with `--budget 20000`", "CatCMA with margin", "Optuna's TPE"]
    solvers = _by_tune, partial(_by_tune, budget=BUDGET), cat_cma, tpe
    for name, make in PUZZLES.items():
        counts = tries, tries // 2, tries // 2, 4
        yield [name, *map(climbed, solvers, [make] * 4, counts)]
