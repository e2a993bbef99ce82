"""Reads a model's files as they were at a git revision, without touching the working tree.

`RevisionFiles` stands in for the `Files` that a scenario is loaded through. It follows a path
through the revision's trees as a checkout would: through symbolic links, submodules and Git LFS.
"""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, misuse
from rulesim.files import Files, absolute, lfs
from rulesim.files.git import GitError, git
from rulesim.locations import RULES, SCENARIOS

# The modes of entries in a git tree.
_FOLDER, _LINK, _SUBMODULE = "040000", "120000", "160000"
_MOST_LINKS = 40


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@dataclass
class _Repository:
    """A git repository or submodule, with a cache of the trees that have been listed."""

    root: Path
    _trees: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict)

    def entry(self, tree: str, name: str) -> tuple[str, str, str] | None:
        """Return the name, mode and object id of a tree's entry, or None if it has no such entry.

        Many file systems ignore case, so a name also matches the one entry that differs only so.
        """
        if tree not in self._trees:
            lines = os.fsdecode(git(self.root, "ls-tree", "--full-tree", "-z", tree)).split("\0")
            listed = (line.partition("\t") for line in lines if line)
            self._trees[tree] = {
                n: (header.split()[0], header.split()[2]) for header, _, n in listed
            }
        entries = self._trees[tree]
        matches = (
            [name] if name in entries else [n for n in entries if _caseless(n) == _caseless(name)]
        )
        return (matches[0], *entries[matches[0]]) if len(matches) == 1 else None


@dataclass
class _Location:
    """Where a path leads at the revision."""

    path: Path
    repository: _Repository
    # The id of the file's content, or None if the revision has no file there.
    blob: str | None = None
    # The id of the folder's tree, if the revision has a folder there.
    tree: str | None = None


class RevisionFiles(Files):
    """A model's files at a git revision.

    A file that git does not track comes from the disk, with a warning unless it is rulesim's own.
    Those in `from_disk` always come from the disk, with no warning.
    """

    def __init__(self, model: Path, revision: str, from_disk: list[Path]) -> None:
        super().__init__()
        self.model, self.revision, self.from_disk = model, revision, from_disk
        # The untracked files that have been fetched, and not yet warned of.
        self._taken_from_disk: set[Path] = set()
        folder = next(parent for parent in model.parents if parent.is_dir())
        try:
            root = git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            message, help = f"cannot read the revisions of `{super().name(model)}`: {error}", ""
            if "not a git repository (or any" in str(error):
                message = (
                    f"`{super().name(model)}` is not in a git repository, so it has no revisions"
                )
                help = "name two versions: two files, or one with `--change`, `--with` or `--rules`"
            raise misuse(message, help) from None
        self.root = Path(os.fsdecode(root.rstrip(b"\r\n"))).resolve()
        self._repositories = {self.root: _Repository(self.root)}
        self.commit = self._commit()

    def _commit(self) -> str:
        """Return the id of the commit that the revision names, or raise `InputError`."""
        try:
            named = f"{self.revision}^{{commit}}"
            return (
                git(self.root, "rev-parse", "--verify", "--end-of-options", named).decode().strip()
            )
        except GitError as error:
            is_just_unknown = str(error) == "git says: Needed a single revision"
            notes = [] if is_just_unknown else [str(error)]
        help = "`git log --oneline` lists the revisions"
        if git(self.root, "rev-parse", "--is-shallow-repository").strip() == b"true":
            help = (
                "this is a shallow clone, which lacks older commits: run `git fetch --unshallow`, "
                "or in GitHub Actions check out with `fetch-depth: 0`"
            )
        message = f"git knows no revision `{self.revision}`"
        raise InputError(Diagnostic(Code.USAGE, message, notes=notes, help=help))

    def _parts_inside(self, path: Path) -> tuple[str, ...] | None:
        """Return the parts of a path below the repository's root, or None if it lies outside.

        Links on the way to the repository are followed on the disk. Links inside it are left for
        `_find`, which follows them as they were at the revision.
        """
        for outer in (*reversed(path.parents), path):
            real = Path(os.path.realpath(outer))
            if real.is_relative_to(self.root):
                return real.relative_to(self.root).parts + path.relative_to(outer).parts
            if real.is_dir() and real.samefile(self.root):
                return path.relative_to(outer).parts
        return None

    def _find(self, path: Path, links: int = 0) -> _Location:
        """Follow a path through the revision's trees. `links` counts the links followed so far."""
        if links > _MOST_LINKS:
            raise OSError("its symbolic links form a loop")
        repository, tree, here = self._repositories[self.root], self.commit, self.root
        parts = self._parts_inside(path) or ()
        for index, part in enumerate(parts):
            rest = parts[index + 1 :]
            if not (entry := repository.entry(tree, part)):
                if not (here / part).is_symlink():
                    return _Location(here.joinpath(part, *rest), repository)
                return self._find(
                    absolute(here.joinpath(os.readlink(here / part), *rest)), links + 1
                )
            name, mode, tree = entry
            if mode == _LINK:
                target = os.fsdecode(git(repository.root, "cat-file", "blob", tree))
                return self._find(absolute(here.joinpath(target, *rest)), links + 1)
            here /= name
            if mode == _SUBMODULE:
                repository = self._submodule(here, tree)
            elif mode != _FOLDER:
                return _Location(here.joinpath(*rest), repository, None if rest else tree)
        return _Location(path, repository, tree=None if self._parts_inside(path) is None else tree)

    def _submodule(self, folder: Path, commit: str) -> _Repository:
        """Return the submodule in this folder. Raise `OSError` if it does not have the commit."""
        if folder not in self._repositories:
            subject = f"the submodule `{super().name(folder)}`"
            if not (folder / ".git").exists():
                raise OSError(f"{subject} is not checked out; run `git submodule update --init`")
            try:
                git(folder, "cat-file", "-e", f"{commit}^{{commit}}")
            except GitError as error:
                raise OSError(f"{subject} lacks the commit, so fetch it; {error}") from None
            self._repositories[folder] = _Repository(folder)
        return self._repositories[folder]

    def fetch(self, path: Path) -> bytes:
        """Return a file's bytes at the revision, or from the disk if git does not track it."""
        if path in self.from_disk:
            return super().fetch(path)
        location = self._find(path)
        root, is_inside = (
            location.repository.root,
            location.path.is_relative_to(location.repository.root),
        )
        inside = location.path.relative_to(root).as_posix() if is_inside else ""
        if location.blob:
            # `--filters` applies what a checkout would, by `.gitattributes` on disk. It may not
            # say what was in Git LFS then, so the content decides that.
            content = git(
                root, *lfs.WITHOUT_LFS, "cat-file", "--filters", f"--path={inside}", location.blob
            )
            return lfs.content_of(content, root, inside) if lfs.is_pointer(content) else content
        # A file that git tracks today was added after the revision, so it is missing there. The
        # model itself must be in the revision, tracked or not.
        if path == self.model or (
            is_inside and git(root, "--literal-pathspecs", "ls-files", "--", inside)
        ):
            raise FileNotFoundError(path)
        content = super().fetch(location.path)
        if not any(map(path.is_relative_to, (RULES, SCENARIOS))):
            self._taken_from_disk.add(path)
        return content

    def files_under(self, folder: Path, is_deep: bool) -> Iterable[str]:
        """Return a folder's files at the revision, or from the disk if it had no such folder."""
        location = self._find(folder)
        if not location.tree or any(each.parent == folder for each in self.from_disk):
            return super().files_under(folder, is_deep)
        listing = ["ls-tree", "--full-tree", "-z", "-r", "--name-only", location.tree]
        return os.fsdecode(git(location.repository.root, *listing)).split("\0")

    def read(self, path: Path, named_at: Span | None = None, code_page: str = "") -> Source:
        """Read a file as a source, and warn once if it had to come from the disk."""
        source = super().read(path, named_at, code_page)
        if source.path in self._taken_from_disk:
            self._taken_from_disk.remove(source.path)
            message = (
                f"`{super().name(source.path)}` is not in revision `{self.revision}`, so it is "
                "read from the disk"
            )
            notes = ["an edit to it does not show in a comparison"]
            self.warnings.append(Diagnostic(Code.FROM_DISK, message, named_at, notes=notes))
        return source

    def identity(self, path: Path) -> Path:
        """Return the path that all names of one file lead to at the revision."""
        try:
            location = self._find(absolute(path))
        except OSError:
            return absolute(path)
        return location.path if location.blob else super().identity(location.path)

    def name(self, path: Path) -> str:
        """Return the file's name for messages, as `path@revision`."""
        return f"{super().name(path)}@{self.revision}"

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        message = f"there is no file `{super().name(path)}` at revision `{self.revision}`"
        return Diagnostic(Code.FILE, message, named_at)
