"""Holds a process after `HOLD_AFTER` runs, so that no machine finishes before a test kills it.

Run it in place of `rulesim`, or have a Dask worker preload it. Once held, it makes the file `held`.
"""

import os
import threading
from itertools import count
from pathlib import Path

from rulesim.cli.main import main
from rulesim.study.runs import Worker

begun, run = count(), Worker._outcome


def run_or_hold(*arguments):
    if next(begun) >= int(os.environ["HOLD_AFTER"]):
        Path("held").touch()
        threading.Event().wait()
    return run(*arguments)


Worker._outcome = run_or_hold

if __name__ == "__main__":
    main()
