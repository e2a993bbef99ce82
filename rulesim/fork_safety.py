"""Makes `os.fork` wait for work that a child process could never finish.

A child has only the thread that forked. If another thread held a lock or was compiling at that
moment, the child would wait for it forever. So each lock that outlives a call into rulesim is
taken inside `delaying_forks()`.
"""

# This module's fork handler takes a lock that compiling needs. Handlers run in reverse order of
# registration, so importing it first makes it take that lock after ours has waited for the compile.
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

_changed = threading.Condition()
# The thread that each unfinished piece of work runs on, or None for one in the background.
_unfinished: list[int | None] = []


def delay_forks(thread: int | None = None) -> Callable[[], None]:
    """Make every thread but this one wait to fork, until the returned function is called."""
    with _changed:
        _unfinished.append(thread)

    def finish() -> None:
        with _changed:
            _unfinished.remove(thread)
            _changed.notify_all()

    return finish


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Make other threads wait to fork until the block ends. It can be nested."""
    finish = delay_forks(threading.get_ident())
    try:
        yield
    finally:
        finish()


def _wait_for_other_threads() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_unfinished) <= {threading.get_ident()})


def _reset_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    # Other threads' work is still listed only if Ctrl-C cut the wait short.
    _unfinished[:] = [each for each in _unfinished if each == threading.get_ident()]
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """Replace the lock that Python 3.11 shares between all users of one `cached_property`."""
    modules = [each for name, each in sys.modules.items() if name.startswith("rulesim.")]
    classes = {each for m in modules if m for each in vars(m).values() if isinstance(each, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads,
        after_in_parent=lambda: _changed.release(),
        after_in_child=_reset_in_child,
    )
