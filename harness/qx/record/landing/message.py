# SPDX-License-Identifier: MIT
"""The messages of qx's commits, in Conventional Commits form."""

import re
import textwrap
from collections.abc import Sequence

from qx.contract.experiment import Experiment
from qx.contract.reasons import Reason
from qx.record.landing.contents import CommitContents
from qx.record.policy.claims import speaks_of_speed
from qx.record.store import record_path

_SUBJECT_WIDTH = 72
_TYPES = {
    Reason.FASTER: "perf",
    Reason.SIMPLER: "refactor",
    Reason.FIXES: "fix",
    Reason.NEW: "feat",
    Reason.REVERTED: "revert",
}
# What a forge would act on: a mention, an issue's number, `[skip ci]`, markup and links.
_INERT = str.maketrans("@#[]<>`", "\uff20\uff03()\u2039\u203a'")


def commit_message(run_id: str, contents: CommitContents) -> str:
    also = [
        _listing("Also commits what qx recorded earlier", contents.earlier),
        _listing("Also commits the edits that qx applied earlier", contents.carried),
    ]
    if contents.experiment:
        return _experiment_message(contents.experiment, contents.with_patch, also)
    body = "The run's record says when and why it stopped, and what it spent."
    return _message(f"chore(qx): close the run {run_id}", [body, *also], f"Run: {run_id}")


def _experiment_message(experiment: Experiment, with_patch: bool, also: list[str]) -> str:
    scope = re.sub(r"[^\w.-]", "-", experiment.kernel or "qx")[:32]
    claims = with_patch and experiment.speedup is not None

    def quotable(text: str) -> str:
        # A title may promise speed; only a landed measurement may say so in a commit.
        return _inert(text) if claims or not speaks_of_speed(text) else ""

    title = quotable(experiment.title).removeprefix(f"{scope}: ")
    if with_patch:
        opening = f"{_TYPES.get(experiment.reason, 'feat')}({scope}): "
        room = _SUBJECT_WIDTH - len(f"{opening} ({experiment.id})")
        subject = f"{opening}{_cut(title, room) or 'apply an experiment'} ({experiment.id})"
    else:
        subject = f"chore({scope}): record {experiment.id} as {experiment.verdict}"
    outcome = f"{experiment.verdict}, {_inert(experiment.reason)}, on {_inert(experiment.device)}."
    measured = f" Measured {experiment.speedup:.2f}x faster." if claims else ""
    paragraphs = [
        f"Tried: {title}" if title else "",
        f"{outcome}{measured} {quotable(experiment.explanation)}",
        *also,
    ]
    return _message(subject, paragraphs, f"Experiment: {experiment.id}\nRecord: {record_path(experiment)}")


def _listing(lead: str, experiments: Sequence[Experiment]) -> str:
    return f"{lead}: {', '.join(experiment.id for experiment in experiments)}." if experiments else ""


def _message(subject: str, paragraphs: list[str], trailers: str) -> str:
    filled = [textwrap.fill(paragraph, _SUBJECT_WIDTH, break_on_hyphens=False) for paragraph in paragraphs if paragraph]
    return "\n\n".join([subject, *filled, trailers]) + "\n"


def _inert(text: str) -> str:
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    # Three dashes would end the message for `git am`, and BREAKING CHANGE would bump a version.
    line = re.sub(r"-{3,}", "--", line.translate(_INERT)).replace("BREAKING", "breaking")
    return _cut(line, 600)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3].rstrip()}..."
