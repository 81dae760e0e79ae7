# SPDX-License-Identifier: MIT
"""Bringing the index and the working tree level with a commit of qx's, around the user's own work."""

from collections.abc import Sequence
from dataclasses import dataclass

from qx.base.limits import DOCUMENT_BYTES
from qx.contract.records.experiment import Experiment
from qx.contract.records.hunks import with_line_ends_of
from qx.contract.records.patch import FileChange
from qx.git.repo import Blob, Git, Tree
from qx.record.documents import pages
from qx.record.landing.contents import is_evidence, with_entries
from qx.record.landing.journal import BuiltCommit
from qx.record.store import Store, record_path, serialized


@dataclass(frozen=True)
class Arrival:
    git: Git
    store: Store
    built: BuiltCommit
    old: Tree
    new: Tree
    history: Sequence[Experiment]
    """With the commit's own experiment."""

    @classmethod
    def of(cls, git: Git, store: Store, built: BuiltCommit) -> "Arrival":
        history = store.experiments()
        if built.experiment and not any(record.id == built.experiment.id for record in reversed(history)):
            history = [*history, built.experiment]
        return cls(git, store, built, git.tree(built.parent), git.tree(built.id), history)

    def index_entries(self, head: Tree) -> dict[str, Blob | None]:
        """Without these, the user's next commit would undo qx's."""
        old, new, index = self.old, self.new, self.git.index()
        blobs: dict[str, Blob | None] = {}
        for path in {*old, *new}:
            if new.get(path) in (old.get(path), index.get(path)) or head.get(path) != new.get(path):
                continue
            if index.get(path) == old.get(path) or is_evidence(path) or self._is_own_edit(index, path):
                blobs[path] = new.get(path)
            elif path in pages.PATHS and path in index:
                due = [record for record in self.history if (name := record_path(record)) in new and name not in old]
                text = with_entries(path, self.git.text(index, path), due, self.history, self.store.root)
                blobs[path] = Blob(index[path].mode, self.git.store_text(path, text or ""))
        return blobs

    def files(self) -> list[FileChange]:
        """The record, and the documents with its entry."""
        if not (experiment := self.built.experiment):
            return []
        changes = [FileChange(path=record_path(experiment), before=None, after=serialized(experiment))]
        for path in pages.PATHS:
            before = self.store.text(path, DOCUMENT_BYTES)
            changes.append(FileChange(path=path, before=before, after=self.document(path, before)))
        return [change for change in changes if change.before != change.after]

    def document(self, path: str, text: str | None) -> str | None:
        """The user's version of a document, with what the commit changed in HEAD's."""
        for tree in (self.new, self.old) if path in self.new else ():
            committed = self.git.text(tree, path)
            if (committed is not None or text is None) and text == with_line_ends_of(text, committed):
                return with_line_ends_of(text, self.git.text(self.new, path))
        due = [self.built.experiment] if self.built.experiment else []
        return with_entries(path, text, due, self.history, self.store.root)

    def _is_own_edit(self, index: Tree, path: str) -> bool:
        """Whether what the user staged there is just an edit that qx had made."""
        changes = [change for record in self.history for change in record.patch.files if change.path == path]
        return any(change.leaves(self.git.text(index, path)) for change in changes)
