# SPDX-License-Identifier: MIT
"""Which of a workspace's files a pack holds, and in which version."""

import json
import posixpath
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from qx.base.errors import BadInput, NeedsPerson
from qx.base.limits import DOCUMENT_BYTES
from qx.base.overwriting import require_no_link_out
from qx.base.source_text import bytes_of
from qx.base.yamlfile import load_data
from qx.contract.workspace import Kernel, Workspace
from qx.git.repo import Git
from qx.judge.scope import source_files
from qx.record.backlog import reader
from qx.record.documents import pages
from qx.record.landing.contents import with_entries
from qx.record.landing.own_edits import OwnEdits
from qx.record.privacy.cleaning import cleaned, cleaned_data
from qx.record.store import Store, record_path, run_path


class PackContents:
    """What is committed, and what qx has added to it. Where no commit has the workspace, its files as they are."""

    def __init__(self, workspace: Workspace, with_uncommitted: bool) -> None:
        self._workspace, self._store = workspace, Store(workspace.root)
        self._history = self._store.experiments()
        git = None if with_uncommitted else Git.at(workspace.root)
        self._head = git.tree(git.commit_id("HEAD")) if git else {}
        self._git = git if "qx.yaml" in self._head else None
        self._edits = self._git and OwnEdits(self._git, self._store, self._head, self._history)

    def code(self, built: Collection[str], headers: Collection[str]) -> list[str]:
        """The kernels' files, and the `headers` that the patches reach. The builds come from these very files."""
        paths = {*headers}
        unfinished = self._with_users_work([path for path in headers if path in self._head])
        for kernel in map(self._workspace.kernel, self._workspace.kernel_names()):
            edited = self._with_users_work(files := _kernel_files(kernel))
            if kernel.name in built or not edited:
                paths.update(files)
                unfinished += edited
        if unfinished:
            raise NeedsPerson(
                f"the pack would hold your uncommitted work in {', '.join(sorted({*unfinished}))}. "
                "Commit it, or add --uncommitted."
            )
        return sorted(paths)

    def files(self, exact: Collection[str]) -> dict[str, bytes]:
        """With the records, so that the run there repeats nothing and starts its searches from them."""
        root = self._workspace.root
        records = [*map(record_path, self._history), *map(run_path, self._store.runs())]
        for path in ("qx.yaml", *pages.PATHS, *exact, *records):
            require_no_link_out(root / path, root)
        inside = [path for path in (*map(posixpath.normpath, exact), *records) if not path.startswith(("/", "../"))]
        files = {path: (root / path).read_bytes() for path in inside if (root / path).is_file()}
        documents = {path: cleaned(text, root) for path in pages.PATHS if (text := self._document(path))}
        return files | {path: bytes_of(text) for path, text in {"qx.yaml": self._settings(), **documents}.items()}

    def _with_users_work(self, paths: list[str]) -> list[str]:
        return [path for path in paths if self._edits and not self._edits.is_committed_or_own(path)]

    def _document(self, path: str) -> str | None:
        today = self._store.text(path, DOCUMENT_BYTES)
        if not (self._git and today):
            return today
        due = [record for record in self._history if record_path(record) not in self._head]
        shared = with_entries(path, self._git.text(self._head, path), due, self._history, self._store.root)
        # The beam is the order that the pack is made to carry out, so it goes as it was last saved.
        return today if path == reader.PATH and (not shared or _beam(shared) != _beam(today)) else shared

    def _settings(self) -> str:
        today = self._workspace.read("qx.yaml") or ""
        data = cleaned_data(load_data(today, "qx.yaml"), self._workspace.root)
        for text in filter(None, [self._git.text(self._head, "qx.yaml") if self._git else None, today]):
            with suppress(BadInput):
                if cleaned(text, self._workspace.root) == text and load_data(text, "qx.yaml") == data:
                    return text
        return json.dumps(data or {}, indent=2)  # which is YAML too


def _kernel_files(kernel: Kernel) -> list[str]:
    routes = kernel.workspace.list_folder(f"{kernel.folder}/routes", ".yaml")
    return [kernel.contract_path, kernel.reference_path, kernel.gpu_baselines_path, *source_files(kernel), *routes]


def _beam(text: str) -> list[reader.Family]:
    backlog = reader.parse_backlog(text)
    return [replace(family, line=0, field_lines={}) for family in [*backlog.families, backlog.cleanup] if family]
