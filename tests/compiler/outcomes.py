"""Runs a model under a chosen lowering, for tests that compare two."""

import io
from contextlib import suppress
from pathlib import Path

import rulesim
from rulesim.config.loading import open_world
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.results import log_line
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots.saving import restore_from, write_world


def outcome(loaded, engine, threads=1, skipped=(), handed_over=False, saved_at=None):
    """All that a run shows: its log lines, and then its digest and series, or its fault."""
    lines = []

    def simulation():
        compiled = compile_scenario(loaded._scenario, engine, skipped=frozenset(skipped))
        made = Simulation(loaded._scenario, compiled, threads)
        made.world.on_note = lambda note: lines.append(log_line(1, note))
        return made

    running = simulation()
    try:
        running.start(1)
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
        return lines, [(each.message, each.notes[0]) for each in error.diagnostics]
    return lines, (run.digest, run.words.tobytes())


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
