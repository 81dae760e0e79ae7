# SPDX-License-Identifier: MIT
"""`qx notebook merge`: joins both sides of each document, then brings what derives from the records up to date."""

from dataclasses import dataclass, field
from pathlib import Path

from qx.base.files import read_text, write_atomic
from qx.base.limits import DOCUMENT_BYTES
from qx.base.overwriting import require_no_link_out
from qx.contract.records.experiment import Experiment
from qx.git.repo import Blob, Git
from qx.git.state import require_checked_out, unfinished_operation
from qx.record.backlog import edits as backlog
from qx.record.backlog.reader import PATH as BACKLOG_PATH
from qx.record.documents import baseline_status, notebook, pages
from qx.record.documents.markdown import Page
from qx.record.merging.joining import join_notebooks, join_pages
from qx.record.merging.sides import Sides, is_as_git_left_it, marked_sides, staged_sides, unmerged
from qx.record.store import Store


@dataclass
class Settlement:
    changed: list[str] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)
    entered: list[str] = field(default_factory=list)
    """The records that had no entry."""
    disputed: list[str] = field(default_factory=list)
    """`path:line` of each field that both sides changed."""
    other_conflicts: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    operation: str | None = None


def settle(root: Path) -> Settlement:
    git, store = Git.at(root), Store(root)
    if git:
        require_checked_out(root, "perf")
    conflicts = unmerged(git) if git else {}
    history = store.experiments()
    before = {path: _read(root, path) for path in pages.PATHS}
    joined = {
        path: _joined(pages.parsed(path, text), git, conflicts.get(path), history) for path, text in before.items()
    }
    entered = notebook.recorded_ids(joined[notebook.PATH])
    due = {experiment.id for experiment in history} - entered
    after = {path: _refreshed(page, history, due, root) for path, page in joined.items()}

    operation = unfinished_operation(git) if git else None
    result = Settlement(entered=sorted(due), damaged=store.damaged, operation=operation)
    result.other_conflicts = sorted(conflicts.keys() - after.keys())
    for path, page in after.items():
        markers = [at for at in page.conflict_markers if page.lines[at].startswith("<")]
        result.disputed += [f"{path}:{at + 1}" for at in markers]
        is_changed = page.text != before[path]
        # Edits of the user's that the merge did not touch stay unstaged.
        follows = git and result.operation and is_changed and git.ask("diff", "--quiet", "--", path) is not None
        if is_changed:
            write_atomic(root / path, page.text)
            result.changed.append(path)
        if (path in conflicts or follows) and not markers and (root / path).exists():
            result.staged.append(path)
    if git and result.staged:
        git.run("add", "--force", "--", *result.staged)
    return result


def _read(root: Path, path: str) -> str:
    require_no_link_out(root / path, root)
    return read_text(root / path, DOCUMENT_BYTES) if (root / path).exists() else ""


def _joined(page: Page, git: Git | None, stages: dict[str, Blob] | None, history: list[Experiment]) -> Page:
    staged = staged_sides(git, page.name, stages) if git and stages else Sides("", "", "")
    if git and stages and is_as_git_left_it(git, page.name):
        return _join(page, staged, history)
    if page.conflict_markers:
        return _join(page, marked_sides(page, staged.base), history)
    # One side was taken whole, which drops the other's additions.
    if stages and page.lines in (pages.parsed(page.name, side).lines for side in staged[1:]):
        return _join(page, staged, history)
    return page


def _join(page: Page, sides: Sides, history: list[Experiment]) -> Page:
    """The result has the BOM and the line endings of `page`."""
    versions = [pages.parsed(page.name, text) for text in sides]
    if page.name == notebook.PATH:
        base, ours, theirs = map(notebook.without_index, versions)
        times = {experiment.id: experiment.finished.timestamp() for experiment in history}
        lines = join_notebooks(base, ours, theirs, times)
    else:
        written = baseline_status.without_tables if page.name == baseline_status.PATH else backlog.without_evidence
        lines = join_pages(*map(written, versions))
    return page.replaced(0, len(page.lines), lines)


def _refreshed(page: Page, history: list[Experiment], due: set[str], root: Path) -> Page:
    """Only records without an entry are entered again: a finding that a person deleted stays deleted."""
    path = page.name
    if page.conflict_markers:
        return page
    for position, experiment in enumerate(history):
        if experiment.id in due and path != baseline_status.PATH:
            page = pages.parsed(path, pages.updated(path, page.text, experiment, history[: position + 1]))
    if not page.lines:
        return page
    if path == notebook.PATH:
        return notebook.with_index(page)
    if path == baseline_status.PATH:
        return baseline_status.with_history(page, history, root)
    return backlog.refreshed(page, history) if path == BACKLOG_PATH else page
