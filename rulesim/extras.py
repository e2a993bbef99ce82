"""Imports the optional libraries that only some commands need."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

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


def _uv_tool_hint(tool: dict[str, Any], extras: str) -> str:
    """Return the advice to install a uv tool again, from the source that its receipt records."""
    if path := tool.get("path") or tool.get("directory") or tool.get("editable"):
        flag = "--editable " if "editable" in tool else ""
        hint = f'run `uv tool install {flag}"{path}[{extras}]"`'
        return hint if Path(path).exists() else f"{hint}, with the path that rulesim has now"
    url, folder = tool.get("url"), tool.get("subdirectory")
    if "git" in tool:
        # The receipt has `URL?tag=v1&subdirectory=x#COMMIT`, where a command takes `git+URL@v1`.
        url, _, query = tool["git"].partition("#")[0].partition("?")
        given = dict(parse_qsl(query))
        revision = given.get("rev") or given.get("tag") or given.get("branch")
        url = f"git+{url}@{revision}" if revision else f"git+{url}"
        folder = given.get("subdirectory")
    if not url:
        return f'run `uv tool install ".[{extras}]"` in rulesim\'s source folder'
    url += f"#subdirectory={folder}" if folder else ""
    return f'run `uv tool install "rulesim[{extras}] @ {url}"`'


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
        return _uv_tool_hint(tool, extras)
    if (environment / "pipx_metadata.json").is_file():
        return f"run `pipx inject {environment.name} {library}`"
    python = python_executable() or "python"
    python = f'"{python}"' if " " in python else python
    if find_spec("pip"):
        return f"run `{python} -m pip install {library}`"
    # `uv venv` makes environments without pip.
    return f"run `uv pip install {library} --python {python}`"
