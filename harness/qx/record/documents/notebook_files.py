# SPDX-License-Identifier: MIT
"""A notebook among the files around it: whether a file is one, and whether it agrees with its workspace."""

import re
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import read_text
from qx.base.limits import DOCUMENT_BYTES
from qx.record.documents import notebook
from qx.record.documents.markdown import Page
from qx.record.documents.notebook import NotebookProblem

_NEIGHBOURS = ("backlog.md", "findings.md", "baseline_status.md")
_ANOTHER_KIND = re.compile(
    r"backlog|findings|baseline.status|change.?log|release.notes|readme|agents\.md", re.IGNORECASE
)
_OWN_KIND = re.compile(r"notebook|optimi[sz]ation.(?:status|log)|journal", re.IGNORECASE)
_YEAR = re.compile(r"\b\d{4}[-/.]\d|\b(?:19|20)\d\d\b")


def require_notebook(page: Page) -> None:
    if not _is_notebook(page):
        raise BadInput(
            f"{page.name}: not a notebook, so qx leaves it as it is. Name one, such as {notebook.PATH}, "
            "or head this file's first entry `## YYYY-MM-DD: <title> — VERDICT`."
        )


def _is_notebook(page: Page) -> bool:
    path, entries = Path(page.name).resolve(), notebook.entry_sections(page)
    if path.name in _NEIGHBOURS:
        return False
    if any(notebook.parse_heading(page.lines[entry.start]) for entry in entries) or notebook.index_block(page):
        return True
    names = " ".join([path.name, *(section.title for section in page.sections[:1] if section.level == 1)])
    if path.suffix.lower() not in (".md", ".markdown", ".txt") or _ANOTHER_KIND.search(names):
        return path.name == Path(notebook.PATH).name
    dated = sum(any(map(_YEAR.search, page.lines[entry.start : entry.start + 3])) for entry in entries)
    is_fresh = len(page.sections) == sum(bool(line.strip()) for line in page.lines) < 2
    return bool(_OWN_KIND.search(names)) or is_fresh or 2 * dated >= len(entries) > 0


def workspace_problems(page: Page) -> list[NotebookProblem]:
    """For a workspace's own notebook: records without an entry, and conflicts in the documents beside it."""
    path = Path(page.name).resolve()
    if not path.match(notebook.PATH):
        return []
    problems = []
    for other in (path.with_name(name) for name in _NEIGHBOURS if path.with_name(name).is_file()):
        for at in Page(read_text(other, DOCUMENT_BYTES), other.name).conflict_markers[:1]:
            problems.append(NotebookProblem("conflict", f"conflict marker in perf/{other.name}:{at + 1}"))
    records = {record.stem for record in path.parent.glob("results/*/*/experiments/*.json")}
    missing = sorted(name for name in records - notebook.recorded_ids(page) if re.fullmatch(r"[\w-]+", name))
    return problems + [NotebookProblem("missing_entry", f"record without an entry: {name}") for name in missing]
