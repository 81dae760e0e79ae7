# SPDX-License-Identifier: MIT
"""What goes into a commit of qx's: HEAD, and qx's own changes on top of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qx.base.limits import DOCUMENT_BYTES
from qx.contract.records.experiment import Experiment
from qx.git.repo import FILE_MODE, Blob, Git, Tree, barrier
from qx.record.documents import baseline_status, notebook, pages
from qx.record.documents.markdown import UncommentedPage
from qx.record.interchange import INTERCHANGE_FILES
from qx.record.landing.own_edits import OwnEdits, same_text
from qx.record.store import RESULTS, RUN_FILE, Store, record_path, run_folder, serialized, was_applied


@dataclass(frozen=True)
class CommitContents:
    blobs: dict[str, Blob | None]
    """The files that differ from HEAD; None for one that is deleted."""
    experiment: Experiment | None
    with_patch: bool
    earlier: list[Experiment]
    """Recorded before, but not committed until now."""
    carried: list[Experiment]
    """Applied before, but their edits were not committed until now."""


def with_remark(experiment: Experiment, remark: str) -> Experiment:
    return experiment.replace(explanation=f"{experiment.explanation} {remark}".strip())


def with_entries(
    path: str, text: str | None, due: Sequence[Experiment], history: Sequence[Experiment], root: Path
) -> str | None:
    """A version of a document with the experiments in `due` entered, each as it was in its day."""
    if due and path == baseline_status.PATH:
        page = pages.parsed_or_started(path, text)
        return baseline_status.with_history(page, history, None if page.conflict_markers else root).text
    ids = {experiment.id for experiment in due}
    for position, experiment in enumerate(history):
        if experiment.id in ids:
            text = pages.updated(path, text, experiment, history[: position + 1])
    return text


def commit_contents(
    git: Git, store: Store, head: Tree, experiment: Experiment | None, stored: Callable[[Experiment], Experiment]
) -> CommitContents:
    """`experiment` is not in the store yet, but its patch, if it has one to apply, is in the working tree."""
    history = store.experiments()
    earlier = [old for old in history if record_path(old) not in head and store.path_of(old).is_file()]
    applied = experiment if experiment and was_applied(experiment) else None
    edits = OwnEdits(git, store, head, history)
    carried = edits.committable(applied)
    texts = {path: text for old in carried for path, text in old.patch.after.items()}
    hindrance = _hindrance(edits, applied, texts) if applied else None
    if applied and hindrance:
        experiment = with_remark(applied, f"It is applied but not committed: {hindrance}.")
    elif applied:
        texts |= applied.patch.after
        experiment = applied.replace(verdict="LANDED") if applied.verdict == "KEPT" else applied
    experiment = experiment and stored(experiment)
    newest = [experiment] if experiment else []
    texts |= {record_path(record): serialized(record) for record in newest}
    texts |= _documents(git, store, head, [*earlier, *newest], [*history, *newest])

    ids = {path: None if text is None else git.store_text(path, text) for path, text in texts.items()}
    ids |= git.store_files([*map(record_path, earlier), *_run_files(git, store)])
    blobs = {
        path: Blob(head[path].mode if path in head else FILE_MODE, blob_id) if blob_id else None
        for path, blob_id in ids.items()
    }
    changed = {
        path: blob for path, blob in blobs.items() if blob != head.get(path) and not barrier(store.root, head, path)
    }
    return CommitContents(changed, experiment, bool(applied and not hindrance), earlier, carried)


def is_evidence(path: str) -> bool:
    return path.startswith(f"{RESULTS}/")


def _hindrance(edits: OwnEdits, applied: Experiment, carried: Mapping[str, str | None]) -> str | None:
    if beyond := edits.beyond_git(applied.patch.paths):
        return f"{beyond}, so commit the change where the file really is"
    if missing := edits.uncommitted_inputs(applied, carried):
        return f"it was measured on your uncommitted {', '.join(missing)}, so commit that first"
    return None


def _documents(
    git: Git, store: Store, head: Tree, due: list[Experiment], history: list[Experiment]
) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    for path in pages.PATHS if due else ():
        if barrier(store.root, head, path):
            continue
        if path not in head and path != notebook.PATH and _is_users_draft(store, path):
            continue
        texts[path] = with_entries(path, git.text(head, path), due, history, store.root)
    return texts


def _is_users_draft(store: Store, path: str) -> bool:
    """Whether an untracked document holds more than qx wrote. A commit of qx's part alone would misrepresent it."""
    text, stored = store.text(path, DOCUMENT_BYTES), store.experiments()
    if text is None:
        return False
    own = with_entries(path, None, stored, stored, store.root)
    if path == baseline_status.PATH and own:
        # Its tables follow the files of the day on which they were written.
        text, own = (baseline_status.without_tables(UncommentedPage(each, path)).text for each in (text, own))
    return not same_text(text, own)


def _run_files(git: Git, store: Store) -> list[str]:
    """Each run's own record, ignored or not; its results in another tool's format unless ignored."""
    paths, interchange = [], []
    for run in store.runs():
        folder = run_folder(run.id)
        paths.append(f"{folder}/{RUN_FILE}")
        interchange += [path for name in INTERCHANGE_FILES if (store.root / (path := f"{folder}/{name}")).is_file()]
    ignored = (git.ask("check-ignore", "--", *interchange) or "").splitlines() if interchange else []
    return [path for path in [*paths, *interchange] if path not in ignored and (store.root / path).is_file()]
