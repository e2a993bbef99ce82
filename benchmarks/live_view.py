"""How many frames `rulesim watch` sends to a terminal in a second, with the run at real speed."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator

from benchmarks.measuring import Row, environment

SIZES = ((80, 24), (160, 48))


def _watch(columns: int, rows: int) -> tuple[list[float], float]:
    """When each frame with a new tick arrived, and how long the whole run took."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    process = subprocess.Popen(
        [sys.executable, "-m", "rulesim", "watch", "pandemic"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment(TERM="xterm-256color", COLORTERM="truecolor", PYTHONUTF8="1"),
    )
    arrivals, tail = {}, b""
    while b"1,200" not in arrivals:
        tail = tail[-30:] + os.read(ours, 2**16)
        for tick in re.findall(rb"tick ([\d,]+)/", tail):
            arrivals.setdefault(tick, time.perf_counter())
    process.kill()
    process.wait()
    times = list(arrivals.values())
    return times, times[-1] - times[0]


def frames() -> Iterator[Row]:
    yield ["window", "the 20 s took", "frames a second", "in its slowest second"]
    for columns, rows in SIZES:
        times, length = _watch(columns, rows)
        starts = (each for each in times if each + 1 <= times[-1])
        slowest = min(sum(start <= each < start + 1 for each in times) for start in starts)
        yield [
            f"{columns} by {rows}",
            f"{length:.1f} s",
            f"{len(times) / length:.0f}",
            str(slowest),
        ]
