# SPDX-License-Identifier: MIT
"""The policy's rules for the records and the notebook, which only grow, and grow together."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from qx.base.errors import BadInput
from qx.record.documents import notebook, pages
from qx.record.documents.markdown import Page
from qx.record.documents.migrate import migrate
from qx.record.policy.evidence import CommitChange
from qx.record.policy.formatting import same_meaning
from qx.record.policy.snapshot import RECORD_PATH, CommittedWorkspace
from qx.record.policy.violation import Violation

_CONFLICT_START = re.compile(r"(?m)^<{7}(?: |\r?$)")


def ledger_violations(change: CommitChange, paths: list[str]) -> Iterator[Violation]:
    yield from _records(change, paths)
    yield from _missing_entries(change, paths)
    if notebook.PATH in paths:
        yield from _rewritten_entries(change)
    for path in sorted({*pages.PATHS} & {*paths}):
        before, after = (len(_CONFLICT_START.findall(side.read(path) or "")) for side in (change.old, change.new))
        if after > before:
            yield Violation("conflict", path, "holds git's conflict markers. Run `qx notebook merge`.")


def dropped_in_merge(base: CommittedWorkspace, change: CommitChange) -> Iterator[Violation]:
    """What one parent, the old side of `change`, has added since `base`, and the merge lacks."""
    for path in sorted({*change.old.record_paths} - base.tree.keys() - change.new.tree.keys()):
        yield Violation("records", path, "the merge drops this record. Restore it from the side that has it.")
    known, side, merged = (_entry_names(_notebook(each)) for each in (base, change.old, change.new))
    if lost := side - known - merged:
        problem = f"the merge drops the entry {min(lost).removeprefix('## ')!r}"
        yield Violation("notebook", notebook.PATH, f"{problem}. Run `qx notebook merge`, which keeps both sides'.")


def _records(change: CommitChange, paths: list[str]) -> Iterator[Violation]:
    for path in filter(RECORD_PATH.fullmatch, paths):
        try:
            if path not in change.old.tree:
                change.new.record(path)
            elif _is_sound(change.old, path) and not same_meaning(path, change.old.read(path), change.new.read(path)):
                verb = "alters" if path in change.new.tree else "deletes"
                yield Violation("records", path, f"{verb} a record. Restore it; to undo a win, use `qx review revert`.")
        except BadInput as error:
            yield Violation("records", path, str(error).removeprefix(f"{path}: "))


def _is_sound(snapshot: CommittedWorkspace, path: str) -> bool:
    """A damaged record may be mended or removed."""
    with suppress(BadInput):
        return bool(snapshot.record(path))
    return False


def _missing_entries(change: CommitChange, paths: list[str]) -> Iterator[Violation]:
    """As a rebase leaves it when one side's notebook is taken. git cannot show a notebook behind a link."""
    added = [path for path in filter(RECORD_PATH.fullmatch, paths) if path not in change.old.tree]
    if not added or change.new.read(notebook.PATH) is None:
        return
    entered = {entry.experiment for entry in notebook.qx_entries(_notebook(change.new))}
    for path in added:
        if _is_sound(change.new, path) and change.new.record(path).id not in entered:
            next_step = "Commit the notebook with it; `qx notebook merge` writes an entry that is lost."
            yield Violation("notebook", path, f"this record has no entry in {notebook.PATH}. {next_step}")


def _rewritten_entries(change: CommitChange) -> Iterator[Violation]:
    old, new = _notebook(change.old), _notebook(change.new)
    # Conflict markers that were committed have to be taken out of the entries.
    if not _CONFLICT_START.search(old.text) and (lost := _first_lost_entry(old, new)):
        with suppress(BadInput):
            if not _first_lost_entry(migrate(old).page, new):
                return
        problem = f"rewrites, removes or reorders the entry {lost.removeprefix('## ')!r}"
        yield Violation("notebook", notebook.PATH, f"{problem}. Restore it, and append a new entry that corrects it.")


def _notebook(snapshot: CommittedWorkspace) -> Page:
    return Page(snapshot.read(notebook.PATH) or "", notebook.PATH)


def _entry_names(page: Page) -> Counter[str]:
    """Two of qx's entries may share a heading, so their ids count too."""
    return Counter(
        [*(heading for heading, _ in _entries(page)), *(each.experiment for each in notebook.qx_entries(page))]
    )


def _first_lost_entry(old: Page, new: Page) -> str | None:
    """Each old entry must come again, in order, word for word. A merge may put others between them."""
    remaining = iter(_entries(new))
    for heading, words in _entries(old):
        if not any(later[: len(words)] == words for _, later in remaining):
            return heading
    return None


def _entries(page: Page) -> list[tuple[str, list[str]]]:
    with suppress(BadInput):
        page = notebook.without_index(page)
    sections = notebook.entry_sections(page)
    return [(page.lines[entry.start], " ".join(page.lines[entry.start : entry.stop]).split()) for entry in sections]
