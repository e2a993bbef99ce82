"""The GitHub workflow that gates a new project's pull requests, and the rulesim it installs."""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rulesim.diagnostics import InputError
from rulesim.files.git import GitError, git, repository_root
from rulesim.files.writing import numbered_suffixes
from rulesim.locations import BUNDLED, PACKAGE, RULES, build

TEMPLATE = RULES / "starter" / "balance.yml"
# What pip needs, besides the package, to build rulesim. A wheel has these too.
_BESIDE_THE_PACKAGE = ("pyproject.toml", "README.md", "grammar", "rules", "scenarios")
_KEEP_THE_ARCHIVE = b"# A workflow installs this, so git must not ignore it.\n!/rulesim-*.zip\n"


def enclosing_repository(folder: Path) -> Path | None:
    """Return the root of the repository that will track a project in this folder, if any."""
    root = repository_root(folder)
    if root and root != folder and _is_ignored(root, f"{folder.relative_to(root).as_posix()}/"):
        return None
    return root


def ignored_files(root: Path, added: Iterable[Path]) -> list[Path]:
    """Return the files that git ignores, among the added ones and the workflow's archive."""
    needed = dict.fromkeys([_archive_path(root), *added])
    return [path for path in needed if _is_ignored(root, path.relative_to(root).as_posix())]


def _is_ignored(root: Path, inside: str) -> bool:
    # Git fails if it does not ignore the path.
    with suppress(GitError, InputError):
        git(root, "check-ignore", "--quiet", f"./{inside}")
        return True
    return False


def _archive_path(root: Path) -> Path:
    return root / ".github" / f"rulesim-{build()}.zip"


def workflow_files(folder: Path, root: Path) -> dict[Path, bytes]:
    """Return the files to add for a project in a folder at or under the repository's root.

    GitHub reads workflows only at the root. None of these replaces a file that is there.
    """
    archive = _archive_path(root)
    files = {} if os.path.lexists(archive) else {archive: _source_archive()}
    if not os.path.lexists(exceptions := archive.with_name(".gitignore")):
        files[exceptions] = _KEEP_THE_ARCHIVE
    inside = folder.relative_to(root).as_posix()
    stem = "-".join(["balance", *re.findall(r"\w+", inside)])
    for suffix in numbered_suffixes():
        name = stem + suffix
        path, text = root / ".github/workflows" / f"{name}.yml", _workflow(name, inside, archive)
        if not os.path.lexists(path):
            files[path] = text
            break
        if path.is_file() and path.read_bytes() == text:
            break
    return files


def _workflow(name: str, folder: str, archive: Path) -> bytes:
    # A JSON string is also a YAML string. GitHub would take `${{` for the start of an expression.
    quoted = json.dumps(folder.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
    text = TEMPLATE.read_text(encoding="utf-8")
    text = text.replace("name: balance", f"name: {name}").replace("rulesim.zip", archive.name)
    text = text.replace('working-directory: "."', f"working-directory: {quoted}")
    return text.encode(errors="surrogateescape")


def _source_archive() -> bytes:
    """Return this installation of rulesim as a zip of a checkout, which pip can install.

    The workflow cannot use the place that rulesim was installed from. That is often a local folder,
    or a private repository that the workflow's token cannot read.
    """
    sources = {
        path.relative_to(PACKAGE.parent): path
        for path in PACKAGE.rglob("*")
        if not path.is_relative_to(PACKAGE / "data")
    }
    for name in _BESIDE_THE_PACKAGE:
        found = (BUNDLED / name, *(BUNDLED / name).rglob("*"))
        sources |= {path.relative_to(BUNDLED): path for path in found}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for inside, path in sorted(sources.items()):
            is_hidden_or_cached = any(
                part.startswith((".", "__pycache__")) for part in inside.parts
            )
            if path.is_file() and not is_hidden_or_cached:
                member = zipfile.ZipInfo(f"rulesim/{inside.as_posix()}")
                archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return data.getvalue()
