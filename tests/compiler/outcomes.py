"""Runs a model under a chosen lowering, for tests that compare two."""

import io
from contextlib import suppress
from pathlib import Path

import rulesim
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.results import log_line
from rulesim.runtime.seed_loop import SeedLoop, can_use_seed_loop
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots.saving import restore_from, write_world
from rulesim.storage.loading import open_world
from rulesim.study.testing import _TestRun


def _compiled(loaded, engine, skipped, **options):
    return compile_scenario(loaded._scenario, engine, skipped=frozenset(skipped), **options)


def _faults(diagnostics):
    return [(each.message, each.notes[:1]) for each in diagnostics]


def _shown(run):
    pools = [[a.tolist() for a in (p.keys, p.counts, p.totals)] for p in run.pools.values()]
    return run.digest, run.words.tobytes(), pools


def outcome(
    loaded, engine, threads=1, skipped=(), handed_over=False, saved_at=None, seed=1, **options
):
    """All that a run shows: its log lines, and then its digest and series, or its fault."""
    lines = []

    def simulation():
        made = Simulation(loaded._scenario, _compiled(loaded, engine, skipped, **options), threads)
        made.world.on_note = lambda note: (
            note.site.what == "log" and lines.append(log_line(1, note))
        )
        return made

    running = simulation()
    try:
        running.start(seed)
        if handed_over:
            # To a world that has been elsewhere, so all that matters must be declared as state.
            running.advance(running.last_tick // 2)
            first, running, kept = running, simulation(), len(lines)
            with suppress(rulesim.RunError):
                running.run(2)
            del lines[kept:]
            running.adopt(first)
        if saved_at is not None:
            running.advance(saved_at)
            running = _saved_and_loaded(running, simulation, lines)
        running.advance(running.last_tick)
        run = running.result()
    except rulesim.RunError as error:
        return lines, _faults(error.diagnostics)
    return lines, _shown(run)


def _saved_and_loaded(first, simulation, lines):
    """Through a file, into a world that has been elsewhere."""
    write_world(file := io.BytesIO(), first, Path.cwd())
    second, kept = simulation(), len(lines)
    with suppress(rulesim.RunError):
        second.run(2)
    del lines[kept:]
    world = open_world(Path("saved.world"), file.getvalue())
    second.empty(1)
    for name, value in world.header.changed.items():
        second.set_param(name, value)
    restore_from(world, second)
    return second


def outcome_in_seed_loop(loaded, engine):
    """The digest and series, or the fault, of seed 1 after seed 0. None if Python must step in."""
    simulation = Simulation(loaded._scenario, _compiled(loaded, engine, ()))
    if not can_use_seed_loop(simulation):
        return None
    loop = SeedLoop(simulation)
    loop.start(0, None, hears_notes=False)
    *_, last = loop.run(range(2))
    if isinstance(last, rulesim.RunError):
        return _faults(last.diagnostics)
    *_, run = last.results()
    return _shown(run)


def outcome_of_test(loaded, engine, threads=1, skipped=()):
    """All that the model's one `test` block shows, with the state that it leaves."""
    scenario, compiled, lines = loaded._scenario, _compiled(loaded, engine, skipped), []
    (test,) = scenario.model.tests
    run = _TestRun(compiled, test, scenario.config, lines.append, threads)
    failures = run.run(range(1, 2)).failures
    if any(each not in run.failures.values() for each in failures):
        return lines, _faults(failures)
    run.world.call(compiled.program.state_hash())
    return lines, ([each.notes for each in failures], run.world.scalars.state_hash)
