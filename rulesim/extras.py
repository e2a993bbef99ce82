"""Libraries that only some commands need, and how to get one that is missing."""

from importlib import import_module
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError


def need(module: str, extra: str, feature: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        raise InputError(
            Diagnostic(
                Code.USAGE,
                f"{feature} needs {library}, which is not installed",
                help=f'run `pip install {library}`, or `pip install ".[{extra}]"` in a checkout',
            )
        ) from None
