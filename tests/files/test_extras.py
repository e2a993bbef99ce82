"""The hint for a missing extra fits the way that rulesim was installed."""

import sys

import pytest

from rulesim import extras
from rulesim.diagnostics import InputError


def receipt(source):
    return {"uv-receipt.toml": f'[tool]\nrequirements = [{{ name = "rulesim", {source} }}]\n'}


@pytest.mark.parametrize(
    ("files", "has_pip", "command"),
    [
        (receipt('directory = "/src"'), False, 'uv tool install "/src[plot]"'),
        (receipt('editable = "/src"'), False, 'uv tool install --editable "/src[plot]"'),
        (receipt('extras = ["lsp"], path = "/r.whl"'), False, 'uv tool install "/r.whl[lsp,plot]"'),
        (
            receipt('url = "https://example.org/r.whl"'),
            False,
            'uv tool install "rulesim[plot] @ https://example.org/r.whl"',
        ),
        (
            receipt('git = "https://example.org/r?subdirectory=s&rev=v1"'),
            False,
            'uv tool install "rulesim[plot] @ git+https://example.org/r@v1#subdirectory=s"',
        ),
        (receipt('specifier = ">=0.3"'), False, 'uv tool install ".[plot]"'),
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
