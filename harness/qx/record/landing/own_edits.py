# SPDX-License-Identifier: MIT
"""Telling qx's own uncommitted edits from the user's, by the contents that the records hold."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from qx.contract.evidence import changed_inputs, changed_sources
from qx.contract.experiment import Experiment
from qx.git.repo import REGULAR_MODES, Git, Tree
from qx.record.store import Store, was_applied


def same_text(one: str | None, other: str | None) -> bool:
    """Apart from line ends, which git may convert between a commit and the working tree."""
    return one == other or (one is not None and other is not None and _with_lf(one) == _with_lf(other))


def changed_since_judged(store: Store, experiment: Experiment) -> list[str]:
    """Reasons, one for each file that the patch touches or the measurement read."""
    if outside := [path for path in experiment.patch.paths if {"/", "..", ".git"} & set(PurePosixPath(path).parts)]:
        return [f"{path} is no file of the workspace" for path in outside]
    return [f"{path} has changed since it was judged" for path in changed_inputs(experiment, store.text)]


class OwnEdits:
    """The working tree against one commit."""

    def __init__(self, git: Git, store: Store, head: Tree, history: Sequence[Experiment]) -> None:
        self._git, self._store, self._head = git, store, head
        self._applied = [experiment for experiment in history if was_applied(experiment)]

    def with_users_edits(self, paths: list[str]) -> list[str]:
        """Those of `paths` that have staged, unstaged or untracked work of the user's."""
        index = self._git.index()
        return [
            path
            for path in paths
            if self._trail(path, self._store.text(path)) is None
            or (index.get(path) != self._head.get(path) and self._trail(path, self._git.text(index, path)) is None)
        ]

    def committable(self, newest: Experiment | None) -> list[Experiment]:
        """Those whose edits are still uncommitted, oldest first, unless they rest on the user's uncommitted work.

        `newest` is not in the history, but its patch is in the working tree.
        """
        beneath = {change.path: change.before for change in newest.patch.files} if newest else {}
        paths = {path for experiment in self._applied for path in experiment.patch.paths}
        self._git.prefetch(self._head[path] for path in paths & self._head.keys())
        trails = {path: self._trail(path, beneath.get(path, self._store.text(path))) or [] for path in paths}
        files: dict[str, str | None] = {}
        found = []
        for experiment in self._applied:
            still_there = all(experiment.id in trails[path] for path in experiment.patch.paths)
            if still_there and not self.uncommitted_inputs(experiment, files):
                files |= experiment.patch.after
                found.append(experiment)
        return found

    def uncommitted_inputs(self, experiment: Experiment, files: dict[str, str | None]) -> list[str]:
        """The files that it was measured on, and that the commit with `files` on top would not have."""

        def committed(path: str) -> str | None:
            if path in files:
                return files[path]
            # What a link or a submodule holds is beyond this commit, so it is taken as it is.
            beyond = any(self._is_link_or_submodule(str(part)) for part in (path, *PurePosixPath(path).parents))
            return self._store.text(path) if beyond else self._git.text(self._head, path)

        patched = [file.path for file in experiment.patch.files if not same_text(committed(file.path), file.before)]
        return sorted({*changed_sources(experiment, committed), *patched})

    def _is_link_or_submodule(self, path: str) -> bool:
        return path in self._head and self._head[path].mode not in REGULAR_MODES

    def _trail(self, path: str, text: str | None) -> list[str] | None:
        """The ids of the experiments that lead from the commit's version to `text`; None if none do."""
        committed = self._git.text(self._head, path)
        trail: list[str] = []
        for experiment in reversed(self._applied):
            for change in experiment.patch.files:
                if change.path == path and not same_text(text, committed) and same_text(text, change.after):
                    text = change.before
                    trail.append(experiment.id)
        return trail if same_text(text, committed) else None


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")
