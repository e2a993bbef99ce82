"""What data costs: each format, a million keyed rows against pandas, and tuning under formulas."""

import csv
import datetime
import gzip
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import openpyxl
import tomli_w
import yaml

from benchmarks.measuring import Row, best_of, environment, least_costs, median_run, rulesim

COLUMNS = [f"c{rank}" for rank in range(30)]


def _workbook(path: Path, rows: list[list[object]], *others: str) -> None:
    """Write an .xlsx file. If LibreOffice is there, it saves that again in each of `others`."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    for suffix in others if shutil.which("soffice") else ():
        command = [
            "soffice",
            "--headless",
            "--convert-to",
            suffix,
            "--outdir",
            path.parent / "saved",
        ]
        subprocess.run([*command, path], check=True, capture_output=True)
        shutil.move(path.parent / "saved" / f"{path.stem}.{suffix}", path.with_suffix(f".{suffix}"))


def _in_every_format(folder: Path, count: int) -> dict[str, Path]:
    """Write one table in each format, and return the rules that read each."""
    luck = random.Random(1)
    rows = [
        {"name": f"unit {row}"}
        | {
            name: round(luck.uniform(0, 1000), rank % 2 * 2 or None)
            for rank, name in enumerate(COLUMNS)
        }
        for row in range(count)
    ]
    folder.mkdir()
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(grid)
    (folder / "t.json").write_text(json.dumps(rows, indent=2))
    (folder / "t.json.gz").write_bytes(gzip.compress((folder / "t.json").read_bytes()))
    (folder / "t.yaml").write_text(yaml.dump(rows, Dumper=yaml.CSafeDumper, sort_keys=False))
    (folder / "t.toml").write_text("".join(f"[[unit]]\n{tomli_w.dumps(row)}" for row in rows))
    _workbook(folder / "t.xlsx", grid, "xlsx", "ods", "xls")
    declared = "".join(
        f"    {n}: {'float' if rank % 2 else 'int'}\n" for rank, n in enumerate(COLUMNS)
    )
    found = {path.name[1:]: folder / f"{path.name}.rules" for path in sorted(folder.glob("t.*"))}
    for suffix, rules in found.items():
        rules.write_text(f'table T from "t{suffix}":\n{declared}metric m = sum(t.c1 for t in T)')
    return found


def formats() -> Iterator[Row]:
    yield ["10,000 rows by 30", "`run`", "extra time over a CSV file of 10 rows", "peak memory"]
    with tempfile.TemporaryDirectory() as folder:
        small = _in_every_format(Path(folder, "small"), 10)[".csv"]
        large = _in_every_format(Path(folder, "large"), 10_000)
        least, *costs = least_costs(
            *(["run", each, "--ticks", 1] for each in [small, *large.values()])
        )
    for suffix, (seconds, peak) in zip(large, costs, strict=True):
        yield [f"`{suffix}`", f"{seconds:.2f} s", f"{seconds - least[0]:.2f} s", f"{peak:.0f} MB"]


def _long_table(folder: Path, regions: int, days: int) -> Path:
    """Write a table by region and date, with rules that look up a million random rows of it."""
    luck, first = random.Random(1), datetime.date(2020, 1, 1)
    dates = [first + datetime.timedelta(day) for day in range(days)]
    folder.mkdir()
    with (folder / "t.csv").open("w") as file:
        file.write("region,date,work,parks,cases\n")
        for region in range(regions):
            file.writelines(
                f"r{region},{date},{luck.uniform(-1, 1):.2f},{luck.gauss(0, 9):.4f},"
                f"{luck.randrange(9999)}\n"
                for date in dates
            )
    (folder / "m.rules").write_text(f"""
enum Region: {", ".join(f"r{region}" for region in range(regions))}
table T from "t.csv" by region, date:
    region: Region
    date: float
    work: float
    parks: float
    cases: int
metric m = sum(T[pick(Region), uniform(0, {days}d)]?.work else 0 for i in range(100_000))
""")
    (folder / "m.toml").write_text(f'rules = "m.rules"\nstart = {first}\nticks = 9')
    return folder / "m.toml"


_TIMED = "import time, {}; started = time.process_time(); {}; print(time.process_time() - started)"
_WITH_PANDAS = (
    "pandas.read_csv('t.csv', parse_dates=['date']).set_index(['region', 'date']).sort_index()"
)


def keyed() -> Iterator[Row]:
    yield ["rows", "`rulesim.load`", "pandas", "ratio", "with imports", "one lookup", "peak memory"]
    with tempfile.TemporaryDirectory() as folder:
        for regions, days in [(10, 100), (100, 316), (1000, 1000)]:
            scenario = _long_table(Path(folder, str(regions)), regions, days)

            def seconds(modules: str, code: str, folder: Path = scenario.parent) -> float:
                command = [sys.executable, "-c", _TIMED.format(modules, code)]
                return float(subprocess.check_output(command, cwd=folder, env=environment()))

            ours, theirs, all_ours, all_theirs = best_of(
                5,
                lambda: seconds("rulesim.api.model", "rulesim.load('m.toml')"),
                lambda: seconds("pandas", _WITH_PANDAS),
                lambda: seconds("sys", "import rulesim; rulesim.load('m.toml')"),
                lambda: seconds("sys", f"import pandas; {_WITH_PANDAS}"),
            )
            report = rulesim("run", scenario, "--jobs", 1, "--seeds", 3)
            lookup = f"{median_run(report) * 1000:.0f} ns"
            row = [f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.1f}"]
            row += [f"{all_ours / all_theirs:.1f}", lookup]
            yield [f"{regions * days:,}", *row, f"{report['peak_mb']:.0f} MB"]


_DUELS = """
table Monster from "{}.xlsx":
    level: float
    hp: float
    attack: float
var health = 400.0
rule fight where health > 0:
    let foe = pick(Monster)
    health -= foe.attack * uniform(0.5, 1.5) * foe.hp / 1000
metric health = health
"""


def tuning() -> Iterator[Row]:
    yield ["`tune`", "whole process", "against values"]
    rows = range(2, 502)
    with tempfile.TemporaryDirectory() as name:
        folder, commands = Path(name), {}
        sheets = {
            "values": [[f"m{row}", 1 + row % 9, 20 + row % 70, 9] for row in rows],
            "formulas": [
                [
                    f"m{row}",
                    1 + row % 9,
                    f"=ROUND(20*$B$2^0.5*B{row},1)",
                    f"=IF(C{row}>99,9,6)+$B$2",
                ]
                for row in rows
            ],
        }
        for title, grid in sheets.items():
            _workbook(folder / f"{title}.xlsx", [["Name", "Level", "HP", "Attack"], *grid], "xlsx")
        # Without formulas, the rules work out the same values, so that both searches are the same.
        inline = "round(200 * sqrt(Monster.m2.level) * foe.level) / 10"
        plain = _DUELS.replace("foe.hp", f"({inline})")
        plain = plain.replace("foe.attack", f"((9 if {inline} > 99 else 6) + Monster.m2.level)")
        for title, rules in {"values": plain, "formulas": _DUELS}.items():
            (folder / f"{title}.rules").write_text(rules.format(title))
        for goal, flags in {
            "to meet a target with one cell": ["--target", "health=99..101"],
            "to find the best of three cells": [
                "--vary",
                "Monster.m3.level=1..9",
                "--vary",
                "Monster.m4.level=1..9",
                "--maximize",
                "health",
                "--budget",
                6400,
            ],
        }.items():
            for title in sheets:
                varied = ["--vary", "Monster.m2.level=1..9", "--jobs", 1]
                commands[f"{goal}: {title}"] = ["tune", folder / f"{title}.rules", *varied, *flags]
        costs = [seconds for seconds, _ in least_costs(*commands.values())]
    for rank, (title, seconds) in enumerate(zip(commands, costs, strict=True)):
        yield [title, f"{seconds:.2f} s", f"{seconds / costs[rank // 2 * 2]:.2f}"]
