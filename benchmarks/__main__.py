"""python -m benchmarks [PART…]: prints each part as a Markdown table.

With no part, runs them all.
"""

import sys

from benchmarks import (
    calibration,
    classics,
    data_files,
    deciding,
    edit_loop,
    everyday,
    fits,
    links_and_time,
    live_view,
    many_runs,
    ordinary,
    players,
    pooled,
    pooled_calibration,
    processes,
    samplers,
    saved_worlds,
    scaling,
    sweeps,
    tuning,
    verdicts,
    worlds,
)

PARTS = {
    "classics": classics.small_and_large,
    "huge": classics.huge,
    "everyday": everyday.against_c,
    "ordinary": ordinary.against_c,
    "playouts": players.speed,
    "strength": players.strength,
    "ten-times": everyday.ten_times,
    "links-and-time": links_and_time.measure,
    "processes": processes.measure,
    "policies": links_and_time.policies,
    "saved-worlds": saved_worlds.measure,
    "worlds": worlds.measure,
    "entities": scaling.growth,
    "ticks": scaling.length,
    "cores": scaling.cores,
    "edit-loop": edit_loop.measure,
    "waiting": edit_loop.against_release,
    "checking": edit_loop.checking,
    "shared-timer": edit_loop.shared_timer,
    "sweep-cost": sweeps.cost,
    "sweep-memory": sweeps.memory,
    "duels": many_runs.duels,
    "big-tables": many_runs.big_tables,
    "formats": data_files.formats,
    "keyed": data_files.keyed,
    "formulas": data_files.tuning,
    "diff-memory": many_runs.diff_memory,
    "pooled": pooled.cost,
    "fits": fits.by_likelihood,
    "least-squares": fits.by_least_squares,
    "samplers": samplers.trial,
    "simulated-likelihoods": samplers.trial_of_simulated,
    "frames": live_view.frames,
    "diff-cost": calibration.cost,
    "counted-work": calibration.counted_work,
    "calibration": calibration.coverage,
    "pooled-calibration": pooled_calibration.coverage,
    "special-pairs": pooled.special_pairs,
    "verdicts": verdicts.measure,
    "deciding": deciding.measure,
    "pairing": calibration.pairing,
    "picks": everyday.picks,
    "searches": calibration.searches,
    "optimisers": tuning.optimisers,
    "optima": tuning.optima,
    "tune-army": tuning.army,
    "tune-honesty": tuning.honesty,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"unknown part {', '.join(unknown)}; the parts are {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}\n")
    for rank, row in enumerate(PARTS[name]()):
        print(f"| {' | '.join(row)} |", flush=True)
        if rank == 0:
            print("| --- " * len(row) + "|")
