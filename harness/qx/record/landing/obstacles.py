# SPDX-License-Identifier: MIT
"""What keeps a patch from being applied, and a workspace from being recorded in."""

from pathlib import Path, PurePosixPath

from qx.base.errors import NeedsPerson
from qx.base.limits import DOCUMENT_BYTES
from qx.base.overwriting import require_no_link_out
from qx.contract.records.evidence import changed_sources
from qx.contract.records.experiment import Experiment
from qx.git.repo import Git, barrier
from qx.git.state import require_checked_out, unfinished_operation
from qx.record.documents import pages
from qx.record.landing.own_edits import OwnEdits
from qx.record.store import RESULTS, Store

USERS_EDITS = "has your uncommitted edits"


def require_recordable(store: Store, git: Git | None, commits: bool) -> None:
    """Before anything is measured or changed."""
    for path in (RESULTS, *pages.PATHS):
        require_no_link_out(store.root / path, store.root)
    for path in pages.PATHS:
        store.text(path, DOCUMENT_BYTES)
    if not git:
        return
    require_checked_out(store.root, "perf")
    if commits and (place := barrier(store.root, git.tree(git.commit_id("HEAD"), "perf", RESULTS), RESULTS)):
        raise NeedsPerson(
            f"--commit: {place} is a link or a submodule, and git commits nothing through one. "
            "Make it a folder of this repository, or leave out --commit."
        )


def obstacles(store: Store, git: Git | None, experiment: Experiment, edits: OwnEdits | None) -> list[str]:
    """Reasons, one for each file that the patch touches or the measurement read."""
    if outside := [path for path in experiment.patch.paths if _is_outside(store.root, path)]:
        return [f"{path} is no file of the workspace" for path in outside]
    overwritten = [change.path for change in experiment.patch.files if not change.onto(store.text(change.path))]
    if changed := sorted({*changed_sources(experiment, store.text), *overwritten}):
        return [f"{path} has changed since it was judged" for path in changed]
    if git and unfinished_operation(git):
        return ["a git merge or rebase was under way"]
    return [f"{path} {USERS_EDITS}" for path in edits.with_users_edits(experiment.patch.paths)] if edits else []


def _is_outside(root: Path, path: str) -> bool:
    is_plain = not {"/", "..", ".git"} & set(PurePosixPath(path).parts)
    return not (is_plain and (root / path).resolve().is_relative_to(root.resolve()))
