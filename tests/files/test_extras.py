"""The hint for a missing extra fits the way that rulesim was installed."""

import sys

import pytest

from rulesim import extras
from rulesim.diagnostics import InputError

RECEIPT = '[tool]\nrequirements = [{{ name = "rulesim", {}directory = "/src/rulesim" }}]\n'


@pytest.mark.parametrize(
    ("files", "has_pip", "command"),
    [
        ({"uv-receipt.toml": RECEIPT.format("")}, False, 'uv tool install ".[plot]"'),
        (
            {"uv-receipt.toml": RECEIPT.format('extras = ["lsp"], ')},
            False,
            'uv tool install ".[lsp,plot]"',
        ),
        ({"pipx_metadata.json": "{}"}, True, "pipx inject rulesim matplotlib"),
        ({}, True, '"/my env/python" -m pip install matplotlib'),
        ({}, False, 'uv pip install matplotlib --python "/my env/python"'),
    ],
)
def test_the_hint_fits_the_installer(tmp_path, monkeypatch, files, has_pip, command):
    (prefix := tmp_path / "rulesim").mkdir()
    for name, text in files.items():
        (prefix / name).write_text(text)
    monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr(extras, "find_spec", lambda name: has_pip)
    monkeypatch.setattr(extras, "python_executable", lambda: "/my env/python")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError) as raised:
        extras.need("matplotlib", "plot", "`--plot`")
    assert f"`{command}`" in raised.value.diagnostics[0].help
