"""The `rulesim` command: runs a subcommand, and turns its errors into an exit code."""

import gc
import io
import os
import sys

from rulesim.cli import options
from rulesim.cli.dataclass_cache import caching_dataclass_methods
from rulesim.cli.parsing import COMMANDS, parser
from rulesim.diagnostics import InputError, RulesimError, WriteError


def execute(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    options.arguments[:] = arguments
    try:
        named = arguments[0] if arguments and arguments[0] in COMMANDS else None
        parser(named).main(arguments, prog_name="rulesim")
    except SystemExit as exit:
        return int(exit.code or 0)
    except KeyboardInterrupt:
        return options.INTERRUPTED
    except RulesimError as error:
        from rulesim.report.console import show, text
        from rulesim.report.diagnostics import show_diagnostics, tally

        show_diagnostics(error.diagnostics)
        if isinstance(error, InputError) and not isinstance(error, WriteError):
            show(text(f"{tally(error.diagnostics)} Nothing was simulated."), stderr=True)
        return error.exit_code
    return 0


def main() -> None:
    """Run the command line of this process, and end the process."""
    # Start-up makes many objects and frees few, so looking for garbage that often is wasted.
    gc.set_threshold(1_000_000)
    # NumPy would start a thread for each core, for linear algebra that rulesim never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would look through every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would pipe in its old code page, which lacks most of the world's letters.
            is_old = os.name == "nt" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if is_old else None, errors="replace")
    with caching_dataclass_methods():
        code = execute(sys.argv[1:])
    try:
        if sharing := sys.modules.get("rulesim.runtime.snapshots.sharing"):
            sharing.delete_temporary_files()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # After Ctrl-C a thread may still be in machine code, which a normal exit would unload.
        os._exit(code)
