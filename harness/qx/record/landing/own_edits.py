# SPDX-License-Identifier: MIT
"""Telling qx's own uncommitted edits from the user's, by the contents that the records hold."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from qx.base.errors import BadInput
from qx.contract.records.evidence import changed_sources, has_digest
from qx.contract.records.experiment import Decision, Experiment
from qx.contract.records.hunks import hunks_between
from qx.contract.records.patch import Change, FileChange, Patch, text_digest
from qx.git.commit import has_hook
from qx.git.repo import SUBMODULE_MODE, Git, Tree, barrier
from qx.record.policy.formatting import same_but_for_layout
from qx.record.privacy.private_files import has_private_patch
from qx.record.privacy.withholding import stripped_lines
from qx.record.store import Store, was_applied
from qx.record.whole import around

KERNEL_ADDED = Decision(rule="kernel add", outcome="accepted", reason="its new files were handed to qx as they stood")
Trail = dict[str, FileChange]
"""By experiment's id, newest first."""


def same_text(one: str | None, other: str | None) -> bool:
    """Apart from line ends, which git may convert between a commit and the working tree."""
    return one == other or text_digest(one) == text_digest(other)


class OwnEdits:
    """The working tree against one commit."""

    def __init__(self, git: Git, store: Store, head: Tree, history: Sequence[Experiment]) -> None:
        self._git, self._store, self._head, self._history = git, store, head, history
        self._changes: dict[str, list[tuple[Experiment, Change]]] = {}
        self._applied = [experiment for experiment in history if was_applied(experiment)]
        for experiment in self._applied:
            for change in experiment.patch.files:
                self._changes.setdefault(change.path, []).append((experiment, change))

    def with_users_edits(self, paths: list[str]) -> list[str]:
        """Those of `paths` that have staged, unstaged or untracked work of the user's."""
        index = self._git.index()
        return [
            path
            for path in paths
            if not self.is_committed_or_own(path)
            or (index.get(path) != self._head.get(path) and self._trail(path, self._git.text(index, path)) is None)
        ]

    def is_committed_or_own(self, path: str) -> bool:
        """Whether the working tree's file is the commit's, with at most qx's edits."""
        return self._trail(path, self._store.text(path)) is not None

    def users_lines(self, experiment: Experiment) -> set[str]:
        """Of the files that it changes or was measured on, the lines that neither a commit nor qx has."""
        texts = {change.path: change.before for change in experiment.patch.files if isinstance(change, FileChange)}
        self._git.prefetch(self._head[path] for path in {*texts, *experiment.inputs} if path in self._head)
        lines, known = set(), set()
        for path in {*texts, *experiment.inputs}:
            with suppress(BadInput):
                text, committed = texts[path] if path in texts else self._store.text(path), self._committed(path)
                known |= stripped_lines(committed)
                if unknown := stripped_lines(text) - stripped_lines(committed):
                    lines |= unknown - self._own_lines(path)
        return lines - known

    def committable(self, newest: Experiment | None) -> list[Experiment]:
        """Those whose edits are still uncommitted, oldest first, unless they rest on the user's uncommitted work.

        `newest` is not in the history, but its patch is in the working tree. Their patches come back whole.
        """
        beneath = {change.path: change.before for change in newest.patch.files} if newest else {}
        paths = [path for path in self._changes if not self.beyond_git([path])]
        self._git.prefetch(self._head[path] for path in paths if path in self._head)
        trails = {path: self._trail(path, beneath.get(path, self._store.text(path))) or {} for path in paths}
        files: dict[str, str | None] = {}
        found = []
        for experiment in self._applied:
            if all(experiment.id in trails.get(path, {}) for path in experiment.patch.paths):
                changes = [trails[path][experiment.id] for path in experiment.patch.paths]
                whole = experiment.replace(patch=Patch(files=[*changes]))
                if not self.uncommitted_inputs(whole, files):
                    files |= whole.patch.after
                    found.append(whole)
        return found

    def beyond_git(self, paths: list[str]) -> str | None:
        """Why no commit of this repository can hold one of them."""
        for path in paths:
            if place := barrier(self._store.root, self._head, path):
                is_submodule = place in self._head and self._head[place].mode == SUBMODULE_MODE
                return f"{place} is a {'submodule' if is_submodule else 'link'}"
        return None

    def uncommitted_inputs(self, experiment: Experiment, files: Mapping[str, str | None]) -> list[str]:
        """The files that it was measured on, and that the commit with `files` on top would not have."""

        def committed(path: str) -> str | None:
            if path in files:
                return files[path]
            # What a link or a submodule holds is beyond this commit, so it is taken as it is.
            today = self._store.text(path)
            if self.beyond_git([path]):
                return today
            text = self._committed(path)
            return today if self._same(path, text, today) else text

        patched = [
            change.path
            for change in experiment.patch.files
            for text in [files[change.path] if change.path in files else self._committed(change.path)]
            if not (self._same(change.path, text, change.before) or same_text(text, change.after))
        ]
        inputs = [path for path in changed_sources(experiment, committed) if path not in experiment.patch.paths]
        return sorted({*inputs, *patched})

    def _committed(self, path: str) -> str | None:
        """Through a link, and in a submodule as its own HEAD has it."""
        root = self._store.root.resolve()
        if not self.beyond_git([path]) or not (real := (root / path).resolve()).is_relative_to(root):
            return self._git.text(self._head, path)
        inner = Git.at(real.parent) if real.parent.is_dir() else None
        return inner.text(inner.tree(inner.commit_id("HEAD"), real.name), real.name) if inner else None

    @cached_property
    def _has_formatter(self) -> bool:
        return has_hook(self._git, "pre-commit")

    def _same(self, path: str, one: str | None, other: str | None) -> bool:
        """A pre-commit hook may have laid a file out anew, which is no work of the user's."""
        return same_text(one, other) or (self._has_formatter and same_but_for_layout(path, one, other))

    def _own_lines(self, path: str) -> set[str]:
        lines: set[str] = set()
        waiting = (record for record in self._history if record.verdict == "CANDIDATE")
        proposed = [(record, change) for record in waiting for change in record.patch.files if change.path == path]
        for experiment, change in [*self._changes.get(path, []), *proposed]:
            if not has_private_patch(self._store.root, experiment):  # its lines may be copies of the user's
                hunks = hunks_between(change.before, change.after) if isinstance(change, FileChange) else change.hunks
                lines |= stripped_lines("".join(line[1:] for hunk in hunks for line in hunk.lines if line[0] == "+"))
        return lines

    def _was_handed_over(self, path: str, text: str | None) -> bool:
        """Of a file that no commit has yet: `qx kernel add` accepted it as it is, or it is a contract.

        A win only adds its variant or knobs to a contract, so nothing of the user's is lost there.
        """
        added = (record for record in self._history if record.outcome_of(KERNEL_ADDED.rule))
        is_contract = PurePosixPath(path).match("kernels/*/kernel.yaml")
        return is_contract or any(has_digest(text, record.inputs.get(path, "")) for record in added)

    def _trail(self, path: str, text: str | None) -> Trail | None:
        """The changes that lead from the commit's version to `text`; None if none do."""
        committed = self._committed(path)
        trail: Trail = {}
        for experiment, change in reversed(self._changes.get(path, [])):
            if self._same(path, text, committed):
                break
            whole = change if isinstance(change, FileChange) else around(change, text) or around(change, committed)
            if whole and self._same(path, text, whole.after):
                trail[experiment.id] = FileChange(path=path, before=whole.before, after=text)
                text = whole.before
        is_base = self._same(path, text, committed) or (committed is None and self._was_handed_over(path, text))
        return trail if is_base else None
