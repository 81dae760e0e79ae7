# SPDX-License-Identifier: MIT
"""The messages of qx's commits, in Conventional Commits form."""

import re
import textwrap
from collections.abc import Sequence

from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import Reason
from qx.record.landing.contents import CommitContents
from qx.record.policy.claims import one_line, persons_reason, speaks_of_speed
from qx.record.store import record_path

_SUBJECT_WIDTH = 72
_TYPES = {
    Reason.FASTER: "perf",
    Reason.SIMPLER: "refactor",
    Reason.FIXES: "fix",
    Reason.NEW: "feat",
    Reason.REVERTED: "revert",
}
# Only what a forge would act on: closing an issue, a mention, and skipping the checks.
_ACTIONS = {
    re.compile(r"(?i)\b((?:clos|fix|resolv|implement)\w*:? \S*)(?:#|/issues/)(?=\d)"): r"\1 issue ",
    re.compile(r"(?<![\w.])@(?=\w)"): "(at)",
    re.compile(r"(?i)\[((?:skip|no)[ -]\w+|\w+[ -]skip)\]"): r"(\1)",
    # Three dashes would end the message for `git am`, and BREAKING CHANGE would bump a version.
    re.compile(r"-{3,}"): "--",
    re.compile("BREAKING"): "breaking",
}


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
    # A person's own reason stays as typed and on one line, so that `git log --grep` finds it.
    typed = persons_reason(experiment)
    paragraphs = [
        _filled(f"Tried: {title}") if title else "",
        _filled(f"{outcome}{measured} {'' if typed else quotable(experiment.explanation)}"),
        typed,
        *also,
    ]
    return _message(subject, paragraphs, f"Experiment: {experiment.id}\nRecord: {record_path(experiment)}")


def _listing(lead: str, experiments: Sequence[Experiment]) -> str:
    return _filled(f"{lead}: {', '.join(experiment.id for experiment in experiments)}.") if experiments else ""


def _message(subject: str, paragraphs: list[str], trailers: str) -> str:
    return "\n\n".join([subject, *filter(None, paragraphs), trailers]) + "\n"


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, _SUBJECT_WIDTH, break_on_hyphens=False)


def _inert(text: str) -> str:
    line = one_line(text)
    for action, harmless in _ACTIONS.items():
        line = action.sub(harmless, line)
    return _cut(line, 600)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3].rstrip()}..."
