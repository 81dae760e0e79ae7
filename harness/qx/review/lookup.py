# SPDX-License-Identifier: MIT
"""One experiment with the records that bear on it, found without parsing the others."""

import json
import re
from typing import NamedTuple

from qx.contract.records.experiment import WINS, Experiment
from qx.contract.workspace import Workspace
from qx.record.store import Store
from qx.review.history import ReviewHistory

_WIN = re.compile(rb'"verdict":\s*"(?:LANDED|KEPT|CANDIDATE)"')
# A win is traced through so many later changes of its files.
_MOST_CHANGES = 500


class Found(NamedTuple):
    experiment: Experiment
    history: ReviewHistory
    damaged: list[str]
    """The records that the search came across and could not read."""


def in_context(workspace: Workspace, experiment_id: str) -> Found:
    experiment, store = Store(workspace.root).get(experiment_id), Store(workspace.root, samples=False)
    # Other wins matter only to one that waits, or whose files have moved on: they may have repeated it or built on it.
    alone = ReviewHistory([experiment], workspace)
    needs_others = experiment.verdict in WINS and (alone.waits(experiment) or alone.doubt(experiment))
    files = [_quoted(path) for path in {*experiment.inputs, *experiment.patch.paths}] if needs_others else []
    name, naming, changing = _quoted(experiment.id), [], []
    for path, text in store.skim():
        if text is None or name in text:
            naming.append(path)
        elif files and _changes_files(text) and any(file in text for file in files):
            changing.append(path)
    related, damaged = store.read([*naming, *sorted(changing)[-_MOST_CHANGES:]])
    return Found(experiment, ReviewHistory(related, workspace), damaged)


def _changes_files(text: bytes) -> bool:
    """A win, or a revert or unrouted variant, whose landing is a decision."""
    return bool(_WIN.match(text, max(text.rfind(b'"verdict":'), 0))) or b'"applied"' in text


def _quoted(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode()
