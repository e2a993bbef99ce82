"""The language server's exit code and errors, as the protocol's specification gives them."""

import json
import re
import subprocess
import sys

import pytest

NOT_INITIALIZED, INVALID_REQUEST = -32002, -32600
PLACE = {"textDocument": {"uri": "untitled:a"}, "position": {"line": 0, "character": 0}}
OPENED = {"uri": "untitled:a", "languageId": "rules", "version": 1, "text": "metric m = nothing"}
REQUESTS = {
    "initialize": {"capabilities": {}, "processId": None},
    "textDocument/hover": PLACE,
    "shutdown": None,
}
NOTIFICATIONS = {"textDocument/didOpen": {"textDocument": OPENED}, "exit": None}


def serve(*methods):
    """Return the exit code, and for each message from the server its error code or None."""
    sent = b""
    for serial, method in enumerate(methods):
        message = {"jsonrpc": "2.0", "method": method}
        if method in REQUESTS:
            message["id"] = serial
        if params := (REQUESTS | NOTIFICATIONS)[method]:
            message["params"] = params
        body = json.dumps(message).encode()
        sent += b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    done = subprocess.run([sys.executable, "-m", "rulesim", "lsp"], input=sent, capture_output=True)
    assert done.stderr == b""
    bodies = re.split(rb"Content-Length: .*?\r\n\r\n", done.stdout, flags=re.DOTALL)[1:]
    return done.returncode, [json.loads(body).get("error", {}).get("code") for body in bodies]


@pytest.mark.parametrize(
    ("methods", "code"),
    [(["initialize", "exit"], 1), (["initialize"], 1), (["initialize", "shutdown"], 0)],
)
def test_only_an_end_after_shutdown_is_a_success(methods, code):
    assert serve(*methods)[0] == code


def test_requests_out_of_order_get_errors_and_notifications_are_dropped():
    early = ["textDocument/didOpen", "textDocument/hover", "shutdown"]
    late = ["textDocument/didOpen", "textDocument/hover", "shutdown", "exit"]
    assert serve(*early, "initialize", "initialize", "shutdown", *late) == (
        0,
        [*[NOT_INITIALIZED] * 2, None, INVALID_REQUEST, None, *[INVALID_REQUEST] * 2],
    )
