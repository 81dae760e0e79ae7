# SPDX-License-Identifier: MIT
"""Whether a file is the one that a record names. git may convert line endings, so those never count."""

from collections.abc import Callable

from qx.base.files import digest
from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import Change, FileChange

Read = Callable[[str], str | None]
"""From a path in the workspace to its text, or None where there is no such file."""
Digests = frozenset[str | None]
"""Of one text, with each kind of line ending. Two files are the same if theirs overlap."""
ABSENT: Digests = frozenset([None])


def digests(text: str | None) -> Digests:
    if text is None:
        return ABSENT
    with_lf = text.replace("\r\n", "\n")
    return frozenset(map(digest, {text, with_lf, with_lf.replace("\n", "\r\n")}))


def digests_before(change: Change) -> Digests:
    return digests(change.before) if isinstance(change, FileChange) else frozenset(change.digests[:1])


def digests_after(change: Change) -> Digests:
    return digests(change.after) if isinstance(change, FileChange) else frozenset(change.digests[1:])


def has_digest(text: str | None, wanted: str) -> bool:
    return wanted in digests(text)


def changed_sources(experiment: Experiment, read: Read) -> list[str]:
    """Of the contract, reference, route and sources that ran, apart from the patch."""
    return sorted(path for path, wanted in experiment.inputs.items() if not has_digest(read(path), wanted))


def changed_inputs(experiment: Experiment, read: Read) -> list[str]:
    """Those, and the files that its patch no longer finds as it expects them."""
    overwritten = [change.path for change in experiment.patch.files if not change.finds(read(change.path))]
    return sorted({*changed_sources(experiment, read), *overwritten})
