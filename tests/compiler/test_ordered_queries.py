"""Queries for the best item, and searches of long lists, are right while everything changes.

Python lists and `min` give the expected values. Cost is counted as work, never timed.
"""

import textwrap
from collections import Counter
from dataclasses import dataclass

import pytest
from outcomes import outcome
from scipy import stats

from rulesim.compiler.options import Options
from rulesim.compiler.passes import run_passes
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

# `test_generated.py` checks the same kernels when they are optimised in full.
pytestmark = pytest.mark.usefixtures("lightly_compiled")

CHURN = """
    param start = 300
    param steps = 60
    component Job:
        n: int
        due: int
        lane: int
        rush: bool
    kind Small has Job
    kind Big has Job
    var queue: list[Job]
    var made: int
    fn join(due: int, lane: int):
        made += 1
        if made mod 3 == 0:
            queue += spawn Big(n = made, due = due, lane = lane)
        else:
            queue += spawn Small(n = made, due = due, lane = lane)
    fn urgency(j: Job) -> int:
        return j.due - (9 if j.rush else 0)
    setup:
        for i in range(start):
            join(i * 7 mod 50, i div 2 mod 3)
    rule churn:
        for i in range(steps):
            let what = random_int(0, 8)
            let rank = random_int(0, count(queue) - 1)
            let due = random_int(0, 49)
            let lane = random_int(0, 2)
            let job = queue[rank]
            if what == 0: destroy job
            elif what == 1: job.due = due
            elif what == 2: job.lane = lane
            elif what == 3: job.rush = not job.rush
            elif what == 4: queue -= job
            elif what == 5: queue[rank] = queue[rank div 2]
            else: join(due, lane)
            log what, rank, due, lane, int(job in queue), ASKED
"""
# Each query, and the same in Python, of the jobs in its source, the lane and the due date.
QUERIES = {
    "min(j.due for j in SOURCE)": lambda jobs, lane, due: min(j.due for j in jobs),
    "lowest(j.due for j in SOURCE where j.lane == lane)?.due": lambda jobs, lane, due: min(
        j.due for j in jobs if j.lane == lane
    ),
    "first(j in SOURCE by urgency(j), -j.lane)?.n": lambda jobs, lane, due: (
        min(jobs, key=lambda j: (j.due - 9 * j.rush, -j.lane)).n
    ),
    "last(j in SOURCE where not j.rush by j.due)?.n": lambda jobs, lane, due: (
        sorted((j for j in jobs if not j.rush), key=lambda j: j.due)[-1].n
    ),
    "first(j in SOURCE where j.lane == lane and j.due <= due by -j.due)?.n else 0": (
        lambda jobs, lane, due: getattr(
            min(
                (j for j in jobs if j.lane == lane and j.due <= due),
                key=lambda j: -j.due,
                default=None,
            ),
            "n",
            0,
        )
    ),
}


@dataclass(eq=False)
class Job:
    n: int
    due: int
    lane: int
    rush: bool = False


def churning(queries):
    return CHURN.replace("ASKED", ", ".join(queries))


@pytest.mark.parametrize("source", ["Job", "Small", "queue"])
def test_the_best_item_is_right_through_births_deaths_and_changes(model, engine, source):
    rules = churning(query.replace("SOURCE", source) for query in QUERIES)
    world = model(rules, engine).start()
    world.step(40 if engine == "native" else 6)
    jobs = [Job(i + 1, i * 7 % 50, i // 2 % 3) for i in range(300)]
    queue, made = list(jobs), 300
    for line in world.logs:
        what, rank, due, lane, is_queued, *answers = map(int, line.split())
        job = queue[rank]
        if what == 0:
            jobs.remove(job)
            queue = [each for each in queue if each is not job]
        elif what in (1, 2, 3):
            vars(job).update(
                [("due", due), ("lane", lane), ("rush", not job.rush)][what - 1 : what]
            )
        elif what == 4:
            queue.remove(job)
        elif what == 5:
            queue[rank] = queue[rank // 2]
        else:
            jobs.append(Job(made := made + 1, due, lane))
            queue.append(jobs[-1])
        asked = {"Job": jobs, "Small": [j for j in jobs if j.n % 3], "queue": queue}[source]
        assert is_queued == (job in queue)
        assert answers == [expected(asked, lane, due) for expected in QUERIES.values()]
    assert len(world.logs) >= 360


TIES = [
    f"{op}({key} for j in {source}{where})?.n"
    for source in ("Job", "queue")
    for op, key, where in [
        ("lowest", "j.due", ""),
        ("highest", "j.lane", " where not j.rush"),
        ("lowest", "j.due div 9", " where j.lane == lane and j.due > due"),
    ]
]


def test_ties_go_the_same_way_with_an_index_and_across_a_save(model):
    loaded = model(churning(TIES), ticks=12)
    plain = outcome(loaded, "native", skipped=["all"])
    assert outcome(loaded, "native") == plain
    assert outcome(loaded, "native", saved_at=7) == plain
    assert outcome(loaded, "native", handed_over=True) == plain


@pytest.mark.parametrize("source", ["P", "roll"])
@pytest.mark.parametrize("tied", [5, 40])
def test_each_of_the_items_that_tie_is_as_likely(model, source, tied):
    rules = f"""
        kind P:
            n: int
        var roll: list[P]
        var picked: list[int]
        setup:
            for i in range(400):
                roll += spawn P(n = i)
        rule choose:
            for i in range(8000):
                picked += lowest(p.n mod {400 // tied} for p in {source})?.n else -1
    """
    world = model(rules, "native").start()
    world.step()
    counts = Counter(world["picked"])
    assert sorted(counts) == list(range(0, 400, 400 // tied))
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


def work_for_each_step(loaded, steps):
    simulation = Simulation(loaded._scenario, compile_scenario(loaded._scenario, "native"))
    simulation.start(1)
    simulation.advance(500)
    before = simulation.scalars.work
    simulation.advance(500 + steps)
    return (simulation.scalars.work - before) / steps


def test_a_step_costs_about_the_same_in_a_queue_a_hundred_times_as_long(model):
    asked = [each.replace("SOURCE", s) for each in list(QUERIES)[:4] for s in ("Job", "queue")]
    rules = churning(f"{each} else 0" for each in [*asked, *TIES[:2], *TIES[3:5]])
    rules = rules.replace("log what,", "let seen = [what,").rstrip() + "]\n"
    loaded = model(rules, ticks=10**6).set(steps=1)
    small, large = (work_for_each_step(loaded.set(start=n), 50_000) for n in (1000, 100_000))
    assert large < 3 * small


def test_a_key_that_faults_is_reported_only_if_the_query_reaches_it(model, engine):
    rules = """
        kind P:
            n: int
            lane: int
        var total: int
        setup:
            for i in range(200):
                spawn P(n = i + 1, lane = i mod 2)
        rule ask:
            for i in range(50):
                let lane = 0 if tick < 4 else 1
                total += min(1000 div p.n for p in P where p.lane == lane) else 0
            if let p = first(p in P where p.lane == 1) where tick == 2:
                p.n = 0
        metric total = total
    """
    assert model(rules, engine, ticks=3).run().metrics["total"] == 3 * 50 * (1000 // 199)
    _, [(message, [where])] = outcome(model(rules, ticks=5), engine)
    assert message == "this divides by zero" and "at tick 4" in where


def test_threads_share_an_index_that_follows_params_and_fields(model, as_if_large):
    rules = """
        param sign = 1
        kind P:
            x: int = random_int(0, 30)
            team: int = random_int(0, 3)
            seen: int
        var roll: list[P]
        setup:
            for i in range(90):
                roll += spawn P
        rule look for P:
            seen += lowest(sign * p.x for p in P where p.team == team)?.x else 0
            seen += max(p.x for p in roll) else 0
        rule move for P:
            x = (x + count(p in P where p.team == team)) mod 31
        metric seen = sum(p.seen for p in P)
    """
    loaded = model(rules, scenario='ticks = 8\n[[change]]\nat = "4s"\nparams = { sign = -1 }\n')
    assert outcome(loaded, "native", threads=3) == outcome(loaded, "closures", skipped=["all"])


def test_queries_of_one_shape_share_an_index(model):
    rules = churning(
        ["min(a.due for a in Job)", "lowest(b.due for b in Job)?.n", "max(c.due for c in Job)"]
    )
    plans = run_passes(model(rules)._scenario.model, Options()).shortcuts.ordered
    assert (len(plans), len({plan.index for plan in plans.values()})) == (3, 2)


def test_gaps_do_not_count_toward_the_limit_on_a_list(model, engine):
    rules = """
        kind P
        var roll: list[P]
        setup:
            for i in range(300):
                roll += spawn P
        rule turn:
            let p = roll[150]
            roll -= p
            roll += p
        metric size = count(roll)
    """
    run = model(rules, engine, ticks=100, **{"limits.list_items": 300}).run()
    assert run.metrics["size"] == 300


OWNED = """
    param start = 100
    kind Owner:
        favour: int = random_int(0, 50)
        boss: Owner? = pick(Owner)
    kind Job:
        due: int = random_int(0, 999)
        owner: Owner?
    var queue: list[Job]
    var total: int
    fn hire():
        let owner = spawn Owner
        queue += spawn Job(owner = owner)
    fn favoured(j: Job) -> int:
        if let owner = j.owner:
            return j.due - owner.favour
        return j.due
    setup:
        for i in range(start):
            hire()
    rule churn:
        hire()
        if let job = pick(Job), owner = job.owner:
            owner.favour = random_int(0, 50)
            job.owner = pick(Owner) if chance(20%) else owner
        destroy pick(Owner)
        destroy pick(Job)
        total += min(favoured(j) for j in Job) else 0
        total += first(j in queue where j.owner == none by j.due)?.due else 0
        total += sum(j.due for j in queue[:3])
    metric total = total
"""


def test_keys_follow_the_entities_that_items_refer_to(model):
    further = "rule far: total += max(j.due + (j.owner?.boss?.favour else 0) for j in Job) else 0"
    loaded = model(textwrap.dedent(OWNED) + further, ticks=400)
    assert outcome(loaded, "native") == outcome(loaded, "native", skipped=["all"])


def test_a_change_to_one_owner_costs_about_the_same_among_many(model):
    loaded = model(OWNED, ticks=10**6)
    small, large = (work_for_each_step(loaded.set(start=n), 20_000) for n in (1000, 50_000))
    assert large < 3 * small
