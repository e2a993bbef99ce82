"""Processes and resources against the formulas of queueing theory, and against SimPy."""

import itertools
import math

import numpy as np
import pytest
import simpy
from scipy import stats

import rulesim

TICKS = ("100s", "1s", "0.04s")
SEEDS = 40
SCENARIO = """
    duration = "10000s"
    record_every = "10000s"
    warm_up = "500s"
"""


def assert_agrees(queue, expected):
    """Each metric is the same at every `dt`, and within four standard errors of its formula."""
    first, *others = (queue.set(dt=dt).run_many(SEEDS, jobs=1).metrics for dt in TICKS)
    for name, value in expected.items():
        assert all(each[name].tobytes() == first[name].tobytes() for each in others), name
        tolerance = 4 * stats.sem(first[name])
        assert abs(first[name].mean() - value) <= tolerance, name
        assert tolerance < 0.08 * value, f"{name} is too noisy to show a mistake"


def erlang_c(load, servers):
    """Return the chance of waiting in M/M/c. The load is the arrival rate times a mean service."""
    all_busy = load**servers / math.factorial(servers) / (1 - load / servers)
    return all_busy / (all_busy + sum(load**n / math.factorial(n) for n in range(servers)))


@pytest.mark.parametrize(("rate", "servers"), [(0.7, 1), (3.75, 5)])
def test_erlang_c(model, rate, servers):
    rules = """
        param rate = 1.0
        param servers = 1
        var desk: resource = servers
        event Arrive
        event Served:
            waited: float
        setup:
            while true:
                wait exponential(1 / rate)
                send Arrive
        on Arrive:
            let came = now
            using desk:
                raise Served(waited = now - came)
                wait exponential(1s)
        metric delayed = s.waited > 0 for s in Served
        metric wait = s.waited for s in Served
        metric utilisation = desk.utilisation
    """
    delayed = erlang_c(rate, servers)
    assert_agrees(
        model(rules, "native", SCENARIO, rate=rate, servers=servers),
        {"delayed": delayed, "wait": delayed / (servers - rate), "utilisation": rate / servers},
    )


@pytest.mark.parametrize(("rate", "servers", "patience"), [(2.5, 3, 2.0), (4.0, 2, 0.5)])
def test_erlang_a(model, rate, servers, patience):
    rules = """
        param rate = 1.0
        param servers = 1
        param patience = 1s
        var desk: resource = servers
        event Arrive
        event LeftQueue:
            waited: float
            abandoned: bool
        setup:
            while true:
                wait exponential(1 / rate)
                send Arrive
        on Arrive:
            let came = now
            using desk within exponential(patience):
                raise LeftQueue(waited = now - came, abandoned = false)
                wait exponential(1s)
            else:
                raise LeftQueue(waited = now - came, abandoned = true)
        metric abandoned = e.abandoned for e in LeftQueue
        metric wait = e.waited for e in LeftQueue
        metric utilisation = desk.utilisation
    """
    # The number present is a birth-death chain, and Little's law gives the wait from its queue.
    present = np.arange(200)
    busy = np.minimum(present, servers)
    queued = present - busy
    weights = np.cumprod([1, *(rate / (busy + queued / patience)[1:])])
    wait = np.average(queued, weights=weights) / rate
    assert_agrees(
        model(rules, "native", SCENARIO, rate=rate, servers=servers, patience=patience),
        {
            "abandoned": wait / patience,
            "wait": wait,
            "utilisation": np.average(busy, weights=weights) / servers,
        },
    )


def test_cobhams_formula_for_priorities(model):
    rules = """
        enum Rank: high, middle, low
        var desk: resource = 1
        event Arrive:
            rank: Rank
        event Served:
            rank: Rank
            waited: float
        setup:
            while true:
                wait exponential(1s)
                send Arrive(rank = pick(r in Rank weight 2 + int(r)) else low)
        on Arrive as customer:
            let came = now
            using desk by customer.rank:
                raise Served(rank = customer.rank, waited = now - came)
                match customer.rank:
                    high: wait 0.9s
                    middle: wait uniform(0.2s, 1s)
                    low: wait lognormal(0.6s, 0.8s)
        metric wait = s.waited for s in Served by s.rank
    """
    rates = np.array([2, 3, 4]) / 9
    means = np.array([0.9, 0.6, 0.6])
    variances = np.array([0, 0.8**2 / 12, 0.8**2])
    residual_service = rates @ (variances + means**2) / 2
    spare = 1 - np.cumsum([0, *(rates * means)])
    waits = residual_service / (spare[:-1] * spare[1:])
    names = ["wait[high]", "wait[middle]", "wait[low]"]
    assert_agrees(model(rules, "native", SCENARIO), dict(zip(names, waits, strict=True)))


def test_a_jackson_network_with_feedback(model):
    rules = """
        enum Station: cut, weld, inspect
        var machines: resource[Station] = [cut = 1, weld = 3, inspect = 2]
        event Arrive
        event Left:
            stay: float
        fn visit(station: Station, mean: float):
            using machines[station]:
                wait exponential(mean)
        setup:
            while true:
                wait exponential(1s)
                send Arrive
        on Arrive:
            let came = now
            visit(cut, 0.5s)
            while true:
                visit(weld, 1.5s)
                visit(inspect, 0.8s)
                if chance(70%):
                    break
                if chance(1 / 3):
                    visit(cut, 0.5s)
            raise Left(stay = now - came)
        metric stay = e.stay for e in Left
        metric utilisation[s in Station] = machines[s].utilisation
    """
    servers, means = [1, 3, 2], [0.5, 1.5, 0.8]
    routing = np.array([[0, 1, 0], [0, 0, 1], [0.1, 0.2, 0]])
    loads = np.linalg.solve(np.eye(3) - routing.T, [1, 0, 0]) * means
    # Each station holds as many as an M/M/c of its own would. One job comes in a second, so by
    # Little's law their total is also the mean stay.
    expected = {"stay": 0}
    for name, load, count in zip(("cut", "weld", "inspect"), loads, servers, strict=True):
        expected["stay"] += load + erlang_c(load, count) * load / (count - load)
        expected[f"utilisation[{name}]"] = load / count
    assert_agrees(model(rules, "native", SCENARIO), expected)


def simpy_outcomes(customers, crews, shift):
    """Return whether each customer was served, and the time at which it left the queue."""
    env = simpy.Environment()
    desk = simpy.PriorityResource(env, max(crews))
    outcomes = {}

    def off_duty():
        # A capacity is fixed in SimPy, so a request that outranks all customers takes a unit away.
        return desk.request(priority=-1)

    def shifts():
        absent = []
        for crew in itertools.cycle(crews):
            while len(absent) < desk.capacity - crew:
                absent.append(off_duty())
            while len(absent) > desk.capacity - crew:
                request = absent.pop()
                request.cancel()
                desk.release(request)
            yield env.timeout(shift)

    def visit(number, arrival, service, patience, rank):
        yield env.timeout(arrival)
        with desk.request(priority=rank) as request:
            is_served = request in (yield request | env.timeout(patience))
            outcomes[number] = is_served, env.now
            if is_served:
                yield env.timeout(service)

    env.process(shifts())
    for number, customer in enumerate(customers):
        env.process(visit(number, *customer))
    env.run(until=1000)
    return [outcomes[number] for number in range(len(customers))]


def test_each_customer_fares_as_in_simpy_with_shifts_priorities_and_reneging(model, write, engine):
    rules = """
        table Customer from "customers.csv":
            arrival: float
            service: float
            patience: float
            rank: int
        var desk: resource
        event Arrive:
            who: Customer
        event LeftQueue:
            who: Customer
            served: bool
        setup:
            for c in Customer:
                send Arrive(who = c) after c.arrival
            while true:
                for crew in [1, 4, 0, 3, 2]:
                    desk = crew
                    wait 7s
        on Arrive as e:
            using desk by e.who.rank within e.who.patience:
                raise LeftQueue(who = e.who, served = true)
                wait e.who.service
            else:
                raise LeftQueue(who = e.who, served = false)
        metric left_queue = now for e in LeftQueue by int(e.who), e.served
    """
    luck, count = np.random.default_rng(1), 500
    gaps, services, patiences = luck.exponential([0.8, 2, 6], (count, 3)).T.round(7)
    ranks = luck.integers(3, size=count)
    customers = list(zip(gaps.cumsum().round(7), services, patiences, ranks, strict=True))
    rows = [f"c{number}," + ",".join(map(str, each)) for number, each in enumerate(customers)]
    write("customers.csv", "\n".join(["name,arrival,service,patience,rank", *rows]))
    served, times = zip(*simpy_outcomes(customers, [1, 4, 0, 3, 2], 7), strict=True)
    assert 0.2 < np.mean(served) < 0.8

    queue = model(rules, engine, 'duration = "1000s"\nrecord_every = "1000s"')
    first, *others = (queue.set(dt=dt).values("left_queue") for dt in TICKS)
    assert all(each["value"].tobytes() == first["value"].tobytes() for each in others)
    _, number, is_served, time = first.values()
    order = np.argsort(number.astype(int))
    assert is_served[order].tolist() == list(served)
    # Only rounding may differ, and that is far below the table's last digit.
    assert time[order] == pytest.approx(times, rel=0, abs=1e-8)


@pytest.mark.parametrize("change", [{"servers": 3}, {"rate": 1.2}])
def test_each_customer_keeps_its_service_time_when_the_queue_changes(model, change):
    rules = """
        param rate = 1.8
        param servers = 2
        var desk: resource = servers
        event Arrive:
            number: int
        event Served:
            number: int
            waited: float
            service: float
        setup:
            for i in range(100):
                wait exponential(1 / rate)
                send Arrive(number = i)
        on Arrive as customer:
            let came = now
            using desk by random():
                let service = exponential(1s)
                raise Served(number = customer.number, waited = now - came, service = service)
                wait service
        metric service = s.service for s in Served by s.number
        metric wait = s.waited for s in Served
    """

    def services(queue):
        seed, number, value = queue.values("service", seeds=8).values()
        return dict(zip(zip(seed, number, strict=True), value, strict=True))

    before = model(rules, "native", 'dt = "10s"\nduration = "500s"')
    after = before.set(change)
    drawn = services(before)
    assert len(set(drawn.values())) == 8 * 100
    assert services(after) == drawn
    assert list(services(after)) != list(drawn), "they should be served in another order"
    found = rulesim.diff(before, after, metrics=["max(service[])", "wait"], seeds=40).metrics
    assert (found["max(service)"]["verdict"], found["wait"]["verdict"]) == ("identical", "lower")
