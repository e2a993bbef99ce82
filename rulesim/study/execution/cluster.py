"""Runs chunks of seeds on a Dask cluster, in place of this machine's threads.

A setup is a scenario with its compiled code. Machine code cannot be sent, so each worker is sent
the text of the model, and compiles it once. Every task first checks that the worker has the same
Python and rulesim as this machine, since otherwise a seed could give other numbers.
"""

import logging
import multiprocessing
import pickle
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, RunError, misuse
from rulesim.engines.base import all_cores
from rulesim.extras import need
from rulesim.fork_safety import delaying_forks
from rulesim.interpreter import python_executable
from rulesim.locations import build
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.results import LogLine
from rulesim.scenario.scenario import Scenario
from rulesim.storage.manifest import pickled
from rulesim.study.execution.batches import Chunk, ChunkResult, Logger, Pool, Runner, Setup, Worker

LOCAL = "local"
CONNECT_TIMEOUT_S = 10
WORKERS_TIMEOUT_S = 120
_per_thread = threading.local()
_compiling = threading.Lock()


def _packed(setup: Setup) -> bytes:
    """Return what a worker needs to compile a setup for itself."""
    compiled = setup.compiled
    options = compiled.program.options.choices()
    return pickled((setup.origin or setup.scenario, compiled.wanted, options))


# The cache must hold every version of a study, and `--blame` runs up to 16.
@lru_cache(maxsize=32)
def _unpacked(packed: bytes) -> Setup:
    """Compile, on a worker, the setup that `_packed` describes."""
    source, engine, options = pickle.loads(packed)
    scenario = source if isinstance(source, Scenario) else source()
    return Setup(scenario, compile_scenario(scenario, engine, **options))


def work(packed_chunk: bytes, packed_setups: list[bytes]) -> ChunkResult:
    """Run a chunk on a worker. Each batch has an index into `packed_setups` for its setup."""
    batches, wants_logs = pickle.loads(packed_chunk)
    with delaying_forks(), _compiling:
        setups = list(map(_unpacked, packed_setups))
    chunk = [replace(batch, setup=setups[batch.setup]) for batch in batches]
    logs: list[LogLine] = []
    done: ChunkResult = (
        vars(_per_thread)
        .setdefault("worker", Worker())
        .run(chunk, logs.append if wants_logs else None)
    )
    return replace(done, logs=logs)


# The code that checks a worker's versions, and then calls `work`. It is sent as text, so that it
# runs where rulesim differs or is missing. A function would be sent as bytecode, which crashes
# another version of Python.
_VERSION_CHECK = """
import sys
here = "Python %d.%d" % sys.version_info[:2]
if here != python:
    raise ImportError(f"a worker has {here}, and this is {python}")
try:
    from rulesim.locations import build
    found = f"rulesim {build()}"
except ImportError:
    found = "no rulesim that supports clusters"
if found != rulesim:
    raise ImportError(f"a worker has {found}, and this is {rulesim}")
from rulesim.study.execution.cluster import work
done = work(*arguments) if arguments else None
"""
_PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"


def _checked_call(*arguments: Any) -> tuple[Any, ...]:
    """Return a function and its arguments, which check a worker's versions and then call `work`.

    With no arguments for `work`, they only check.
    """
    names = {
        "gate": _VERSION_CHECK,
        "python": _PYTHON,
        "rulesim": f"rulesim {build()}",
        "arguments": [*arguments],
    }
    return eval, "exec(gate, globals()) or done", names


def _other_version(cause: object, where: str = "") -> Diagnostic:
    help = "install the same Python and rulesim on every worker, so that results match"
    return Diagnostic(Code.USAGE, str(cause), notes=[where] if where else [], help=help)


class Cluster(Runner):
    """A runner that submits its chunks to a Dask client."""

    def __init__(self, client: Any) -> None:
        self.client = client
        # The future of each packed setup. It is a task's result, because that, unlike scattered
        # data, is made again if the worker that held it dies.
        self._sent: dict[Setup, Any] = {}

    def refuse_other_versions(self) -> None:
        """Raise if any worker has another Python or rulesim than this machine."""
        for address, error in self.client.run(*_checked_call(), on_error="return").items():
            if error is not None:
                raise InputError(_other_version(error, f"that worker is {address}"))

    def _threads(self) -> int:
        return max(int(self.client.scheduler_info().get("total_threads", 0)), 1)

    def _check_connection(self) -> None:
        """Raise if the connection is lost. Dask never cancels a chunk sent just as it broke."""
        if self.client.status != "running":
            raise ConnectionError

    @contextmanager
    def pool(self, runs: int, on_log: Logger | None) -> Iterator[Pool]:
        from distributed import KilledWorker

        executor, threads = self.client.get_executor(pure=False), _Polled(self._threads)

        def submit(chunk: Chunk) -> Future[ChunkResult]:
            setups = list(dict.fromkeys(batch.setup for batch in chunk))
            for setup in setups:
                if setup not in self._sent:
                    key = f"rulesim-model-{uuid.uuid4().hex}"
                    self._sent[setup] = self.client.submit(bytes, _packed(setup), key=key)
            batches = [replace(b, setup=setups.index(b.setup)) for b in chunk]  # type: ignore[arg-type]
            packed = pickle.dumps((batches, bool(on_log)))
            future: Future[ChunkResult] = executor.submit(
                *_checked_call(packed, [self._sent[setup] for setup in setups])
            )
            return future

        try:
            yield Pool(submit, threads, 0.25, check=self._check_connection)
        except ImportError as error:
            raise RunError(_other_version(error)) from None
        except KilledWorker:
            message = "several workers died, one after another, on the same runs"
            help = "give them more memory, or lower `memory_mb` under `[limits]`"
            raise RunError(Diagnostic(Code.FAULT, message, help=help)) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise RunError(
                Diagnostic(Code.FAULT, "the connection to the cluster is lost")
            ) from None
        finally:
            if self.client.status == "running":
                executor.shutdown(wait=False)


class _Polled:
    """A cached count, which is asked for again at every 50th call.

    Workers come and go, but asking the scheduler before every chunk would slow it down.
    """

    def __init__(self, ask: Callable[[], int]) -> None:
        self._ask, self._calls, self._answer = ask, 0, 1

    def __call__(self) -> int:
        if self._calls % 50 == 0:
            self._answer = self._ask()
        self._calls += 1
        return self._answer


def obstacle_to_local() -> str | None:
    """Return why this process cannot start a local cluster, if it cannot."""
    if not python_executable():
        return "`sys.executable` is not a Python interpreter"
    if multiprocessing.current_process().daemon:
        return "a daemonic process may not start others"
    return None


def _start_local(distributed: Any, workers: int) -> Any:
    """Start a cluster of single-threaded processes, reachable from this machine only."""
    with ExitStack() as stack:
        # Ctrl-C reaches the workers too. They inherit that it is ignored, and are stopped in good
        # order. Only the main thread may set a handler.
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, handler)
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def connect(address: Any, jobs: int | None) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, and yield a runner once it has a worker.

    The address `local` starts a cluster of `jobs` processes, and stops it afterwards. A Dask client
    in place of an address is used as it is, and left open.
    """
    distributed = need("distributed", "cluster", "`--cluster`")
    with ExitStack() as stack:
        target = address
        if address == LOCAL:
            target = stack.enter_context(_start_local(distributed, jobs or all_cores()))
        try:
            client = target
            if not isinstance(target, distributed.Client):
                client = distributed.Client(target, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
                stack.callback(client.close)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                Diagnostic(
                    Code.USAGE,
                    f"cannot reach a Dask scheduler at `{address}`",
                    notes=[str(error).partition("\n")[0]],
                    help="give the address that `dask scheduler` prints, or `--cluster local`",
                )
            ) from None
        try:
            client.wait_for_workers(1, timeout=WORKERS_TIMEOUT_S)
        except TimeoutError:
            message = f"no worker joined the cluster in {WORKERS_TIMEOUT_S} s"
            help = f"start one with `dask worker {address}`"
            raise misuse(message, help) from None
        cluster = Cluster(client)
        cluster.refuse_other_versions()
        yield cluster
