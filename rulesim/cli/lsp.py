"""The `lsp` command: starts the language server that editors talk to."""

from typing import Annotated

import typer

from rulesim.extras import need


def lsp(
    # Many editors pass this flag to every language server.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Start the language server for an editor.

    It provides errors as you type, hover text, go to definition and completion. An editor starts
    it, and talks to it over standard input and output.

    Examples:
        rulesim lsp
    """
    need("pygls", "lsp", "`rulesim lsp`")
    from rulesim.editor.server import server

    server.start_io()
    # The protocol asks for 1 unless the editor sent `shutdown` first. pygls swallows its own code.
    raise typer.Exit(0 if server.protocol.is_shut_down else 1)
