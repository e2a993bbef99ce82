"""Runs a model under a chosen lowering, for tests that compare two."""

from contextlib import suppress

import rulesim
from rulesim.runtime.results import log_line
from rulesim.runtime.simulation import Simulation, compile_scenario


def outcome(loaded, engine, threads=1, skipped=(), handed_over=False):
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
        running.advance(running.last_tick)
        run = running.result()
    except rulesim.RunError as error:
        return lines, [(each.message, each.notes[0]) for each in error.diagnostics]
    return lines, (run.digest, run.words.tobytes())
