"""Processes and resources: a queue against SimPy and against events, and queues that are long."""

import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import simpy

from benchmarks.everyday import WORKLOADS
from benchmarks.measuring import Row, best_of, ms, one_core, rulesim, timed

# Each of the crowd queues again as soon as it has been served, so the queue keeps its length.
PRIORITIES = """
param crowd = 1000
var desk: resource = 1
var served: int
event Come
setup:
    for i in range(crowd):
        send Come
on Come:
    while true:
        using desk by now + exponential(crowd * 1s):
            served += 1
            wait 1s
metric served = served
"""
WAITING = """
enum Way: nothing, sleep, queue, listen
param way = nothing
var desk: resource = 1
kind Person:
    waited: float
event Come for Person
event Call for Person
setup:
    for batch in range(1000):
        for i in range(1000):
            let person = spawn Person
            send Come to person
        wait 1ms
on Come:
    let came = now
    match way:
        nothing: return
        sleep: wait uniform(1h, 2h)
        queue:
            using desk by random() within uniform(1h, 2h):
                wait 1h
        listen: wait for Call
    waited = now - came
"""
SERVICES = 4_000_000
# A whole number of hours, with about 200,000 customers.
LENGTH_S, GAP_S, SERVICE_S = 3333 * 3600, 60, 140


def in_simpy() -> float:
    """The queue of `queue.rules`. It gives the mean wait."""
    clock, luck, waits = simpy.Environment(), random.Random(1), []
    servers = simpy.Resource(clock, 3)

    def customer() -> Iterator:
        came = clock.now
        with servers.request() as turn:
            yield turn
            waits.append(clock.now - came)
            yield clock.timeout(luck.expovariate(1 / SERVICE_S))

    def arrivals() -> Iterator:
        while True:
            yield clock.timeout(luck.expovariate(1 / GAP_S))
            clock.process(customer())

    clock.process(arrivals())
    clock.run(LENGTH_S)
    return sum(waits) / len(waits)


def measure() -> Iterator[Row]:
    yield ["work", "against", "with processes", "ratio"]

    def queue(name: str) -> Callable[[], float]:
        length = f"--duration={LENGTH_S}s"
        return one_core(WORKLOADS / f"{name}.rules", 5, length, dt="1h", record_every="1d")

    theirs, events, ours = best_of(3, lambda: timed(in_simpy), queue("queue"), queue("queue_using"))
    yield ["an M/M/3 queue", f"SimPy: {ms(theirs)}", ms(ours), f"{theirs / ours:.0f} times faster"]
    yield ["an M/M/3 queue", f"with events: {ms(events)}", ms(ours), f"{ours / events:.2f}"]
    with tempfile.TemporaryDirectory() as folder:
        (priorities := Path(folder, "priorities.rules")).write_text(PRIORITIES, encoding="utf-8")
        (waiting := Path(folder, "waiting.rules")).write_text(WAITING, encoding="utf-8")
        length, sizes = f"--duration={SERVICES}s", (100, 1000, 10_000, 100_000)
        crowds = (one_core(priorities, 1, length, dt="1000s", crowd=n) for n in sizes)
        least, *others = (each / SERVICES * 1e9 for each in best_of(3, *crowds))
        for size, each in zip(sizes[1:], others, strict=True):
            work, against = f"a service, with {size:,} in a priority queue", f"100: {least:.0f} ns"
            yield [work, against, f"{each:.0f} ns", f"{each / least:.1f}"]
        # The first run compiles, which takes memory too.
        _, bare, *peaks = (
            rulesim("run", waiting, "--ticks=2", "--jobs=1", way=way)["peak_mb"]
            for way in ("nothing", "nothing", "sleep", "queue", "listen")
        )
        for wait, peak in zip(("wait", "using … by … within", "wait for"), peaks, strict=True):
            work = f"memory with a million at `{wait}`"
            yield [work, f"none waiting: {bare:.0f} MB", f"{peak:.0f} MB", f"+{peak - bare:.0f} MB"]
