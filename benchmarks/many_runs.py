"""Many short runs against C, large tables, and the memory of a large diff. Times are CPU time."""

import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import ROOT, Row, least_costs, ms, output_of, rulesim

DUEL = ROOT / "benchmarks/workloads/duel"
DUELS = 100_000
ROUNDS = 3


def duels() -> Iterator[Row]:
    """Start-up is what the same command takes with two runs."""
    yield ["100,000 duels", "after start-up", "C", "ratio", "peak memory"]
    model = [DUEL.with_suffix(".rules"), "--ticks", 200, "--jobs", 1]
    commands = {
        "`run`": (["run", *model], 1),
        "`run --json`": (["run", *model, "--json"], 1),
        "`diff`": (["diff", *model, "--change", "rogue_crit=0.3"], 2),
        "`sweep`": (["sweep", *model, "--vary", "rogue_crit=0.2,0.3"], 2),
    }
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "duel")
        subprocess.run(["gcc", "-O2", "-o", program, DUEL.with_suffix(".c")], check=True)

        def in_c() -> list[float]:
            return list(map(float, subprocess.check_output([program]).split()[1::2]))

        runs = rulesim("run", *model, "--seeds", DUELS)["runs"]
        ours, theirs = sum(run["metrics"]["wins[knight]"] for run in runs) / DUELS, in_c()[0]
        # Four standard errors of the difference.
        if abs(ours - theirs) > 4 * (0.5 / DUELS) ** 0.5:
            raise SystemExit(f"the knight wins {ours} of the duels in rulesim, and {theirs} in C")
        for name, (command, sides) in commands.items():
            (whole, peak), (start, _) = least_costs(
                [*command, "--seeds", DUELS // sides], [*command, "--seeds", 2 // sides]
            )
            c = min(in_c()[-1] for _ in range(ROUNDS))
            yield [name, ms(whole - start), ms(c), f"{(whole - start) / c:.1f}", f"{peak:.0f} MB"]


def _network(folder: Path, people: int, immune: int = 0) -> Path:
    """A ring, each person tied to the next four, with 15% of the ties moved at random."""
    folder.mkdir()
    draw, states = random.Random(1), dict.fromkeys(range(0, people, 1000), "infectious")
    states |= dict.fromkeys(range(1, 1 + immune), "recovered")
    rows = (f"p{person},{states.get(person, '')}\n" for person in range(people))
    (folder / "people.csv").write_text("name,state\n" + "".join(rows))
    rows = (
        f"p{person},p{draw.randrange(people) if draw.random() < 0.15 else (person + k) % people}\n"
        for person in range(people)
        for k in range(1, 5)
    )
    (folder / "contacts.csv").write_text("a,b\n" + "".join(rows))
    scenario = (ROOT / "scenarios/sir.toml").read_text().replace("data/", "")
    (folder / "sir.toml").write_text(scenario.replace("../", f"{ROOT.as_posix()}/"))
    return folder / "sir.toml"


def big_tables() -> Iterator[Row]:
    yield ["`sir` from CSV", "people", "contacts", "whole process", "against `run`", "peak memory"]
    people, one_core = 100_000, ["--jobs", 1]
    with tempfile.TemporaryDirectory() as folder:
        small = _network(Path(folder, "small"), people // 10)
        large = _network(Path(folder, "large"), people)
        edited = _network(Path(folder, "edited"), people, immune=1)
        commands = {
            "`run`": ["run", large, *one_core],
            "`run`, a tenth the size": ["run", small, *one_core],
            "`run --seeds 4`": ["run", large, "--seeds", 4, *one_core],
            "`check`": ["check", large],
            "`diff` of a param, 2 seeds": [
                *("diff", large, "--change", "p_transmit=0.07", "--seeds", 2, *one_core)
            ],
            "`diff` of a cell, 2 seeds": ["diff", large, edited, "--seeds", 2, *one_core],
        }
        costs = least_costs(*commands.values())
    for (name, command), (seconds, peak) in zip(commands.items(), costs, strict=True):
        count = people // 10 if small in command else people
        ratio = f"{seconds / costs[0][0]:.2f}"
        yield [name, f"{count:,}", f"{4 * count:,}", f"{seconds:.1f} s", ratio, f"{peak:.0f} MB"]


def diff_memory() -> Iterator[Row]:
    yield ["`wolfsheep-huge`", "peak memory", "against `run`"]
    _, alone = output_of("run", "wolfsheep-huge")
    yield ["`run`", f"{alone:.0f} MB", "1.0"]
    report = rulesim("diff", "wolfsheep-huge", "--change", "regrowth=25", "--seeds", 2)
    if not report["first_divergence"]:
        raise SystemExit("the diff found no divergence")
    yield ["`diff`, 2 seeds", f"{report['peak_mb']:.0f} MB", f"{report['peak_mb'] / alone:.1f}"]
