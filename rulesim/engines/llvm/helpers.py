"""Compiles many modules at once. llvmlite takes one at a time, so helpers are processes."""

import pickle
import subprocess
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from rulesim.engines.llvm import object_code
from rulesim.interpreter import python_executable

# Its IR, and how far to optimise it.
Module = tuple[str, int]
Helper = subprocess.Popen[bytes]


def compile_all(modules: Iterable[Module], helpers: int) -> list[bytes]:
    """This thread takes what no helper has begun, so a slow or broken helper loses nothing."""
    with ExitStack() as stack:
        started = []
        if helpers and (python := python_executable()):
            with suppress(OSError):
                for _ in range(helpers):
                    started.append(stack.enter_context(_helper(python)))
        if not started:
            return [object_code.compile_ir(*module) for module in modules]
        own = threading.local()

        def adopt() -> None:
            own.helper = started.pop()
            with suppress(OSError, ValueError):
                own.helper.stdout.read(1)

        pool = ThreadPoolExecutor(len(started), initializer=adopt)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        jobs = [(each, pool.submit(lambda m: _ask(own.helper, m), each)) for each in modules]
        done_here = [job.cancel() and object_code.compile_ir(*module) for module, job in jobs]
        return [
            code or job.result() or object_code.compile_ir(*module)
            for code, (module, job) in zip(done_here, jobs, strict=True)
        ]


@contextmanager
def _helper(python: str) -> Iterator[Helper]:
    # With `-P`, the files beside that one cannot stand in for modules.
    command, pipe = [python, "-P", object_code.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as helper:
        try:
            yield helper
        finally:
            helper.kill()
            # Closing sends what a helper that died was never given.
            with suppress(OSError):
                assert helper.stdin
                helper.stdin.close()


def _ask(helper: Helper, module: Module) -> bytes | None:
    assert helper.stdin and helper.stdout
    try:
        pickle.dump(module, helper.stdin)
        helper.stdin.flush()
        code: bytes = pickle.load(helper.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        return None
    return code
