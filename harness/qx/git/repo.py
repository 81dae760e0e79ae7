# SPDX-License-Identifier: MIT
"""git's plumbing, as seen from a workspace, which may be a folder inside its repository."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from qx.base.files import decoded, encoded
from qx.git.process import GitFailed, ask_git, git_output, run_git

FILE_MODE = "100644"
REGULAR_MODES = (FILE_MODE, "100755")
SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


class Blob(NamedTuple):
    mode: str
    id: str


Tree = Mapping[str, Blob]
"""By path, relative to the workspace."""


@dataclass(frozen=True)
class Git:
    root: Path
    top: Path
    folder: Path
    """The git directory; a linked worktree has its own."""
    _blobs: dict[str, bytes] = field(default_factory=dict)
    _places: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def at(cls, root: Path) -> "Git | None":
        """None where git does not look after the workspace: outside a repository, or in an ignored folder of one."""
        if not any((folder / ".git").exists() for folder in (root, *root.parents)):
            return None
        top, folder = run_git(root, "rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
        git = cls(root, Path(top), Path(folder))
        return None if git.prefix and is_ignored(root, "qx.yaml") else git

    @property
    def prefix(self) -> str:
        return "".join(f"{part}/" for part in self.root.resolve().relative_to(self.top).parts)

    def run(self, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> str:
        return run_git(self.root, *arguments, stdin=stdin, index=index)

    def ask(self, *arguments: str) -> str | None:
        return ask_git(self.root, *arguments)

    def commit_id(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def branch(self) -> str | None:
        """The full name of the current branch, born or not."""
        return self.ask("symbolic-ref", "--quiet", "HEAD")

    def path(self, name: str) -> Path:
        """Where git keeps `name`, such as hooks or index."""
        if name not in self._places:
            self._places[name] = self.root / self.run("rev-parse", "--git-path", name)
        return self._places[name]

    def tree(self, commit: str | None, *paths: str) -> Tree:
        """Every file, or just these entries."""
        scope = ["--", *paths] if paths else []
        rows = _rows(self.run("ls-tree", "-z", *([] if paths else ["-r"]), commit, *scope)) if commit else []
        return {path: Blob(mode, blob_id) for (mode, _, blob_id), path in rows}

    def index(self) -> Tree:
        return {path: Blob(mode, blob_id) for (mode, blob_id, _), path in _rows(self.run("ls-files", "--stage", "-z"))}

    def text(self, tree: Tree, path: str) -> str | None:
        """None where `tree` has no regular file there."""
        if path not in tree or tree[path].mode not in REGULAR_MODES:
            return None
        self.prefetch([tree[path]])
        return decoded(path, self._blobs[tree[path].id])

    def prefetch(self, blobs: Iterable[Blob]) -> None:
        """Reads many blobs with one process."""
        wanted = list({blob.id for blob in blobs if blob.mode != SUBMODULE_MODE} - self._blobs.keys())
        output = git_output(self.root, "cat-file", "--batch", stdin="\n".join(wanted).encode()) if wanted else b""
        position = 0
        for blob_id in wanted:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise GitFailed(f"git has lost the object {blob_id}")
            self._blobs[blob_id] = output[start : start + int(size)]
            position = start + int(size) + 1

    def store_text(self, path: str, text: str) -> str:
        """The id of the blob that `git add` would make of it."""
        return self.run("hash-object", "-w", "--stdin", "--path", path, stdin=encoded(path, text))

    def store_files(self, paths: list[str]) -> dict[str, str]:
        listed = os.fsencode("".join(f"{self.root / path}\n" for path in paths))
        return dict(zip(paths, self.run("hash-object", "-w", "--stdin-paths", stdin=listed).split(), strict=True))

    def stage(self, blobs: Mapping[str, Blob | None], index: Path | None = None) -> None:
        """Sets these entries of an index, or with None removes them, all at once."""
        if blobs:
            self.run("update-index", "-z", "--index-info", stdin=self.index_info(blobs), index=index)

    def index_info(self, blobs: Mapping[str, Blob | None]) -> bytes:
        """As `git update-index -z --index-info` reads them."""
        # An id must be as long as this repository's, even where the mode 0 removes the entry.
        removed = Blob("0", self.run("hash-object", "--stdin") if None in blobs.values() else "")
        entries = {f"{self.prefix}{path}": blob or removed for path, blob in blobs.items()}
        return os.fsencode("".join(f"{blob.mode} {blob.id}\t{path}\0" for path, blob in entries.items()))


def barrier(root: Path, tree: Tree, path: str) -> str | None:
    """The link or submodule at or above `path`, on disk or in `tree`. A commit of `path` would replace it."""
    for place in map(str, [*reversed(PurePosixPath(path).parents[:-1]), path]):
        if (place in tree and tree[place].mode in (_LINK_MODE, SUBMODULE_MODE)) or (root / place).is_symlink():
            return place
    return None


def init_repository(root: Path) -> None:
    run_git(root, "init", "--quiet")


def top_level(folder: Path) -> Path | None:
    """The top of the working tree that holds `folder`."""
    top = ask_git(folder, "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def head_commit(root: Path) -> str | None:
    """None outside a repository, and before its first commit."""
    return ask_git(root, "rev-parse", "--quiet", "--verify", "HEAD")


def is_ignored(root: Path, path: str) -> bool:
    return ask_git(root, "check-ignore", "--quiet", "--", path) is not None


def _rows(listing: str) -> list[tuple[list[str], str]]:
    rows = [row.split("\t", 1) for row in listing.split("\0") if row]
    return [(fields.split(), path) for fields, path in rows]
