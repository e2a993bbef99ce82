"""The grammar, the extension and the server, in real editors. `make test-editors` runs this.

`EDITORS` names a folder in which `tools/editors.sh` has put them.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, wait_until
from playwright.sync_api import sync_playwright

from rulesim.editor.lexer import RulesLexer, _token
from rulesim.locations import EDITOR_GRAMMAR

HOME = Path(os.environ["EDITORS"])
BROKEN = "kind Sheep:\n    energy: float = 5\nrule graze for Sheep:\n    enrgy += 1  # é\n"


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    folders = [HOME / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("NODE_PATH", str(HOME / "node_modules"))


def test_vs_codes_tokeniser_agrees_with_the_lexer():
    files = [p for each in ("rules", "examples", "tests") for p in (ROOT / each).rglob("*.rules")]
    command = ["node", ROOT / "tests/editor/tokenise.js", EDITOR_GRAMMAR, *files]
    for path, tokens in zip(files, json.loads(subprocess.check_output(command)), strict=True):
        theirs = [(text, _token({"name": scope})) for text, scope in tokens if text.strip()]
        ours = RulesLexer().get_tokens_unprocessed(path.read_text(encoding="utf-8"))
        assert theirs == [(text, token) for _, token, text in ours if text.strip()], path


def test_neovim_with_the_manuals_settings_shows_colours_and_mistakes(write):
    manual = (ROOT / "docs/editors.md").read_text(encoding="utf-8")
    write("init.lua", re.search(r"```lua\n(.*?)```", manual, re.S)[1])
    script = """
        local at = vim.lsp.semantic_tokens.get_at_pos
        vim.wait(30000, function()
            vim.cmd.redraw()
            return #vim.diagnostic.get(0) > 0 and #(at(0, 0, 0) or {}) > 0
        end)
        local sorts = { at(0, 0, 0)[1].type, at(0, 0, 6)[1].type, at(0, 3, 18)[1].type }
        io.write(vim.json.encode({ vim.diagnostic.get(0)[1].message, sorts }))
    """
    command = ["nvim", "--headless", "-i", "NONE", "-u", "init.lua", write("m.rules", BROKEN)]
    command += ["-c", f"luafile {write('look.lua', script)}", "-c", "qa!"]
    message, sorts = json.loads(subprocess.check_output(command, timeout=60))
    assert "did you mean `energy`?" in message and sorts == ["keyword", "type", "comment"]


def test_the_extension_starts_the_server_in_vs_code(write, tmp_path):
    """code-server is VS Code in a browser."""
    write("work/m.rules", BROKEN)
    settings = {"rulesim.command": shutil.which("rulesim"), "telemetry.telemetryLevel": "off"}
    for scope in ("Machine", "User"):
        write(f"user/{scope}/settings.json", json.dumps(settings))
    own = ["--user-data-dir", tmp_path / "user", "--config", tmp_path / "config.yaml"]
    subprocess.run(["code-server", *own, "--install-extension", HOME / "rulesim.vsix"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    own += ["--auth=none", "--disable-workspace-trust", "--disable-telemetry"]
    own += ["--disable-update-check", f"--bind-addr=127.0.0.1:{address[1]}"]
    offline = os.environ | {"EXTENSIONS_GALLERY": "{}"}
    server = subprocess.Popen(["code-server", *own], env=offline, start_new_session=True)
    try:
        wait_until(lambda: socket.socket().connect_ex(address) == 0)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
            page.set_default_timeout(60_000)
            page.goto(f"http://127.0.0.1:{address[1]}/?folder={tmp_path / 'work'}")
            page.locator(".explorer-item", has_text="m.rules").click()
            page.locator(".squiggly-error").wait_for()
            page.keyboard.press("Control+Shift+M")
            page.get_by_text("did you mean `energy`?").first.wait_for()
            spans = page.locator(".view-line span span").all()
            assert len({each.get_attribute("class") for each in spans}) >= 5
    finally:
        os.killpg(server.pid, signal.SIGTERM)
