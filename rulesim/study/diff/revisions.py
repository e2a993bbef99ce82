"""Reads a model as it was at a git revision, without touching the working tree."""

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files import Files, absolute, lfs
from rulesim.files.git import GitError, git
from rulesim.locations import RULES, SCENARIOS

_FOLDER, _LINK, _SUBMODULE = "040000", "120000", "160000"
_MOST_LINKS = 40


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@dataclass
class _Repository:
    root: Path
    _trees: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict)

    def entry(self, tree: str, name: str) -> tuple[str, str, str] | None:
        """Its name, mode and object. Many disks take a name in any case, so this does too."""
        if tree not in self._trees:
            lines = os.fsdecode(git(self.root, "ls-tree", "--full-tree", "-z", tree)).split("\0")
            listed = (line.partition("\t") for line in lines if line)
            self._trees[tree] = {n: (about.split()[0], about.split()[2]) for about, _, n in listed}
        entries = self._trees[tree]
        alike = [name] if name in entries else [n for n in entries if _folded(n) == _folded(name)]
        return (alike[0], *entries[alike[0]]) if len(alike) == 1 else None


@dataclass
class _Found:
    """Where a path led at the revision. Without a `blob`, the revision has nothing there."""

    path: Path
    repository: _Repository
    blob: str | None = None


class RevisionFiles(Files):
    """A file comes from the revision if that has it.

    One that git does not track comes from the disk, with a warning unless it is rulesim's own.
    """

    def __init__(self, model: Path, revision: str, from_disk: list[Path]) -> None:
        super().__init__()
        self.model, self.revision, self.from_disk = model, revision, from_disk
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
            raise InputError(Diagnostic(Code.USAGE, message, help=help)) from None
        self.root = Path(os.fsdecode(root.rstrip(b"\r\n"))).resolve()
        self._repositories = {self.root: _Repository(self.root)}
        self.commit = self._commit()

    def _commit(self) -> str:
        try:
            named = f"{self.revision}^{{commit}}"
            return (
                git(self.root, "rev-parse", "--verify", "--end-of-options", named).decode().strip()
            )
        except GitError as error:
            notes = [str(error)] * (str(error) != "git says: Needed a single revision")
        help = "`git log --oneline` lists them"
        if git(self.root, "rev-parse", "--is-shallow-repository").strip() == b"true":
            help = (
                "this is a shallow clone, which lacks older commits: run `git fetch --unshallow`, "
                "or in GitHub Actions check out with `fetch-depth: 0`"
            )
        message = f"git knows no revision `{self.revision}`"
        raise InputError(Diagnostic(Code.USAGE, message, notes=notes, help=help))

    def _parts_inside(self, path: Path) -> tuple[str, ...] | None:
        """Links that lead into the repository are the disk's; those in it are the revision's."""
        for outer in (*reversed(path.parents), path):
            real = Path(os.path.realpath(outer))
            if real.is_relative_to(self.root):
                return real.relative_to(self.root).parts + path.relative_to(outer).parts
            if real.is_dir() and real.samefile(self.root):
                return path.relative_to(outer).parts
        return None

    def _find(self, path: Path, links: int = 0) -> _Found:
        if links > _MOST_LINKS:
            raise OSError("its links lead round in a circle")
        repository, tree, here = self._repositories[self.root], self.commit, self.root
        parts = self._parts_inside(path) or ()
        for rank, part in enumerate(parts):
            rest = parts[rank + 1 :]
            if not (entry := repository.entry(tree, part)):
                if not (here / part).is_symlink():
                    return _Found(here.joinpath(part, *rest), repository)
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
                return _Found(here.joinpath(*rest), repository, None if rest else tree)
        return _Found(path, repository)

    def _submodule(self, folder: Path, commit: str) -> _Repository:
        if folder not in self._repositories:
            subject = f"the submodule `{super().name(folder)}`"
            if not (folder / ".git").exists():
                raise OSError(f"{subject} is not checked out; run `git submodule update --init`")
            try:
                git(folder, "cat-file", "-e", f"{commit}^{{commit}}")
            except GitError as error:
                raise OSError(f"{subject} lacks its commit, so fetch there; {error}") from None
            self._repositories[folder] = _Repository(folder)
        return self._repositories[folder]

    def fetch(self, path: Path) -> bytes:
        if path in self.from_disk:
            return super().fetch(path)
        found = self._find(path)
        root, is_inside = found.repository.root, found.path.is_relative_to(found.repository.root)
        inside = found.path.relative_to(root).as_posix() if is_inside else ""
        if found.blob:
            # `--filters` applies what a checkout would, by today's `.gitattributes`. Those may not
            # say what was in Git LFS then, so the content decides that.
            content = git(
                root, *lfs.WITHOUT_LFS, "cat-file", "--filters", f"--path={inside}", found.blob
            )
            return lfs.content_of(content, root, inside) if lfs.is_pointer(content) else content
        # One that git tracks now is new since the revision. The model itself must be in it.
        if path == self.model or (
            is_inside and git(root, "--literal-pathspecs", "ls-files", "--", inside)
        ):
            raise FileNotFoundError(path)
        content = super().fetch(found.path)
        if not any(map(path.is_relative_to, (RULES, SCENARIOS))):
            self._taken_from_disk.add(path)
        return content

    def read(self, path: Path, named_at: Span | None = None) -> Source:
        source = super().read(path, named_at)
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
        try:
            found = self._find(absolute(path))
        except OSError:
            return absolute(path)
        return found.path if found.blob else super().identity(found.path)

    def name(self, path: Path) -> str:
        return f"{super().name(path)}@{self.revision}"

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        message = f"there is no file `{super().name(path)}` at revision `{self.revision}`"
        return Diagnostic(Code.FILE, message, named_at)
