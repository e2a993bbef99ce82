"""Imports the optional libraries that only some commands need."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rulesim.diagnostics import misuse
from rulesim.interpreter import python_executable


def need(module: str, extra: str, feature: str) -> Any:
    """Import and return a module. If it is missing, raise an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        message = f"{feature} needs {library}, which is not installed"
        raise misuse(message, _install_hint(library, extra)) from None


def _install_hint(library: str, extra: str) -> str:
    """Return the advice that adds a library to this installation of rulesim.

    rulesim is not on PyPI, so no command may install it by name.
    """
    environment = Path(sys.prefix)
    if (receipt := environment / "uv-receipt.toml").is_file():
        import tomli

        # uv removes the extras that the command leaves out. The first requirement is the tool's.
        tool = tomli.loads(receipt.read_text(encoding="utf-8"))["tool"]["requirements"][0]
        extras = ",".join(sorted({extra, *tool.get("extras", ())}))
        return f'run `uv tool install ".[{extras}]"` in rulesim\'s source folder'
    if (environment / "pipx_metadata.json").is_file():
        return f"run `pipx inject {environment.name} {library}`"
    python = python_executable() or "python"
    python = f'"{python}"' if " " in python else python
    if find_spec("pip"):
        return f"run `{python} -m pip install {library}`"
    # `uv venv` makes environments without pip.
    return f"run `uv pip install {library} --python {python}`"
