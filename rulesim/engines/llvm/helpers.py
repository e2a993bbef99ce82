"""Compiles many LLVM modules at once, with the aid of helper processes.

llvmlite holds one lock around all of LLVM, so threads alone would compile one module at a time. A
helper is a Python process that runs `object_code.py`, and a thread of this process feeds it.

The standard library's ways to do this each fail a requirement:

- `multiprocessing` and `ProcessPoolExecutor`, with `spawn` or `forkserver`, import the user's
  `__main__` in each worker, which runs an unguarded script again. Their workers also print a
  traceback on Ctrl-C, and one's death fails all the executor's jobs. `fork` is unsafe here, since
  other threads are running, and Windows lacks it.
- `subprocess.run` for each module would pay a tenth of a second to start Python and LLVM, where
  the median module compiles in about a hundredth. One call for each share of the modules would
  have to translate them all first and guess their costs, and then wait for the slowest helper.

A helper's stderr is discarded, so it is silent on Ctrl-C. It ends when its input is closed, so it
cannot outlive this process by more than one module. Where Python is embedded or frozen, no helper
is started.
"""

import pickle
import subprocess
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from rulesim.engines.llvm import object_code
from rulesim.interpreter import python_executable

# A module's IR, and its optimisation level.
Module = tuple[str, int]
Helper = subprocess.Popen[bytes]


def compile_all(modules: Iterable[Module], helper_count: int) -> list[bytes]:
    """Return each module's object code, compiled by this thread and up to `helper_count` helpers.

    This thread compiles whatever no helper has begun, and whatever a helper failed to return. So a
    helper that starts slowly, dies or cannot be started only costs time.
    """
    with ExitStack() as stack:
        helpers = []
        if helper_count and (python := python_executable()):
            with suppress(OSError):
                for _ in range(helper_count):
                    helpers.append(stack.enter_context(_helper(python)))
        if not helpers:
            return [object_code.compile_ir(*module) for module in modules]
        feeder = threading.local()

        def claim_helper() -> None:
            """Give this thread a helper, and wait until it is ready before taking any job."""
            feeder.helper = helpers.pop()
            with suppress(OSError, ValueError):
                feeder.helper.stdout.read(1)

        def compile_in_helper(module: Module) -> bytes | None:
            return _request(feeder.helper, module)

        pool = ThreadPoolExecutor(len(helpers), initializer=claim_helper)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        jobs = {pool.submit(compile_in_helper, module): module for module in modules}
        codes = {}
        for job, module in jobs.items():
            # A job can be cancelled only if no helper has begun it.
            if job.cancel():
                codes[job] = object_code.compile_ir(*module)
        for job, module in jobs.items():
            if job not in codes:
                codes[job] = job.result() or object_code.compile_ir(*module)
        return [codes[job] for job in jobs]


@contextmanager
def _helper(python: str) -> Iterator[Helper]:
    """Start a helper process, and kill it on leaving the context."""
    # With `-P`, the files beside the script cannot shadow the modules that it imports.
    command, pipe = [python, "-P", object_code.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as helper:
        try:
            yield helper
        finally:
            helper.kill()
            # Closing flushes any request that was not sent, which fails as the helper is dead.
            with suppress(OSError):
                assert helper.stdin
                helper.stdin.close()


def _request(helper: Helper, module: Module) -> bytes | None:
    """Have a helper compile a module. Return the object code, or None if the helper has died."""
    assert helper.stdin and helper.stdout
    try:
        pickle.dump(module, helper.stdin)
        helper.stdin.flush()
        code: bytes = pickle.load(helper.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        return None
    return code
