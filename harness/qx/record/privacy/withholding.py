# SPDX-License-Identifier: MIT
"""The form in which a record holds its patch: as short as the change, and without the user's uncommitted lines."""

from collections.abc import Set
from pathlib import Path

from qx.contract.records.experiment import Experiment
from qx.contract.records.hunks import StoredHunk, hunks_between, with_lf
from qx.contract.records.patch import WITHHELD, AbridgedChange, Change, FileChange, Patch
from qx.record.policy.formatting import meaning_digest
from qx.record.privacy.cleaning import without_credentials

WHOLE_CHARACTERS = 4096
"""A file up to this long, such as a route, is kept whole."""
_LONGEST_CONTEXT = 400


def as_stored(experiment: Experiment, users_lines: Set[str]) -> Experiment:
    """`users_lines` are stripped of spaces at their ends."""
    patch = Patch(files=[_stored(change, users_lines) for change in experiment.patch.files])
    return experiment.replace(patch=patch, format_version=2 if patch.is_abridged else 1)


def stripped_lines(text: str | None) -> set[str]:
    """Those that say something: a lone brace is nobody's work."""
    return {line.strip() for line in (text or "").split("\n") if any(map(str.isalnum, line))}


def _stored(change: Change, users_lines: Set[str]) -> Change:
    if not isinstance(change, FileChange):
        return change
    texts = [text for text in (change.before, change.after) if text is not None]
    private = {line for text in texts for line in stripped_lines(text) & users_lines}
    private |= {line for text in texts for line in _sensitive_lines(text)}
    if not private and (len(texts) < 2 or max(map(len, texts)) <= WHOLE_CHARACTERS):
        return change
    before, after = (text and with_lf(text) for text in (change.before, change.after))
    return AbridgedChange(
        path=change.path,
        before_sha256=change.digests[0],
        after_sha256=change.digests[1],
        hunks=[_blanked(_narrowed(hunk, private), private) for hunk in hunks_between(before, after)],
        withheld=bool(private),
        meaning=meaning_digest(change.path, after),
    )


def _sensitive_lines(text: str) -> set[str]:
    home = f"{Path.home()}/".replace("//", "\0")
    if home not in text and without_credentials(text) == text:
        return set()
    return {line for line in stripped_lines(text) if home in line or without_credentials(line) != line}


def _narrowed(hunk: StoredHunk, private: Set[str]) -> StoredHunk:
    """Its context ends before the first line that may not be shown."""
    above, below = hunk.context
    unfit = [line[1:].strip() in private or len(line) > _LONGEST_CONTEXT for line in hunk.lines]
    return hunk.trimmed(
        max((count + 1 for count in range(above) if unfit[count]), default=0),
        max((count + 1 for count in range(below) if unfit[-1 - count]), default=0),
    )


def _blanked(hunk: StoredHunk, private: Set[str]) -> StoredHunk:
    """A line that replaces or follows the pattern of a private one would give it away, so all added lines go too."""
    derived = any(line[0] != " " and line[1:].strip() in private for line in hunk.lines)
    lines = [
        f"{line[0]}{WITHHELD}\n" if line[1:].strip() in private or (derived and line[0] == "+") else line
        for line in hunk.lines
    ]
    return StoredHunk(starts=hunk.starts, lines=lines)
