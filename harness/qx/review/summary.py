# SPDX-License-Identifier: MIT
"""The text of a pull request for applied wins. Every figure stands beside the record that it comes from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qx.base.errors import BadInput
from qx.contract.records.experiment import Experiment
from qx.git.repo import Git
from qx.record.documents.markdown import as_text, table_row
from qx.record.store import record_path
from qx.review import wording
from qx.review.gains import HOW_TO_MEASURE
from qx.review.history import ReviewHistory
from qx.review.overview import Overview

_TITLE_CHARACTERS = 72
_COMMIT_TYPES = {"faster": "perf", "new": "feat", "fixes": "fix", "simpler": "refactor"}


class PullRequestText(NamedTuple):
    title: str
    body: str
    experiments: list[str]


def summarize(overview: Overview, chosen: Sequence[Experiment] = (), base: str | None = None) -> PullRequestText:
    """Of `chosen`, or else of all applied wins, less those that the branch `base` has already."""
    history = overview.history
    applied = {win.id for win in history.wins}
    for experiment in chosen:
        if experiment.id not in applied:
            state = history.standing(experiment) or experiment.verdict
            raise BadInput(f"{experiment.id} is no applied win that holds ({state}). `qx review` lists those that are.")
    merged = _records_in(overview, base) if base else set()
    wins = [win for win in chosen or history.wins if record_path(win) not in merged]
    if not wins:
        return PullRequestText("", "No applied win is left to propose. `qx review` shows what waits.\n", [])
    sections = {
        "Motivation": _motivation(overview, wins),
        "Technical details": _details(wins),
        "Test plan": _plan(wins),
        "Test result": _results(history, wins),
        "Risk": _risks(history, wins),
    }
    body = "\n".join(f"## {name}\n\n" + "\n".join(lines).rstrip() + "\n" for name, lines in sections.items())
    return PullRequestText(_title(wins), body, [win.id for win in wins])


def _records_in(overview: Overview, base: str) -> set[str]:
    git = Git.at(overview.workspace.root)
    if not git or not (commit := git.commit_id(base)):
        raise BadInput(f"--base {base}: git knows no such commit. Name a branch, such as origin/main.")
    return set(git.tree(commit))


def _title(wins: list[Experiment]) -> str:
    """Made of qx's own words, so that it is safe in a shell and in a commit, and holds no untraced figure."""
    goal = next(goal for goal in _COMMIT_TYPES if any(win.goal == goal for win in wins))
    kernels = list(dict.fromkeys(win.kernel or "kernels" for win in wins))
    verb = {"faster": "speed up", "new": "add", "fixes": "correct", "simpler": "simplify"}[goal]
    scope = f"({kernels[0]})" if len(kernels) == 1 else ""
    title = f"{_COMMIT_TYPES[goal]}{scope}: {verb} {', '.join(kernels)}"
    brief = f"{_COMMIT_TYPES[goal]}: {verb} {wording.counted(len(kernels), 'kernel')}"
    return title if len(title) <= _TITLE_CHARACTERS else brief


def _cited(experiment: Experiment) -> str:
    return f"record `{experiment.id}`"


def _motivation(overview: Overview, wins: list[Experiment]) -> Iterator[str]:
    for win in wins:
        why = as_text(win.hypothesis or win.explanation)
        yield f"- **{as_text(wording.subject(win))}** ({_cited(win)}): {why}"
    included = {win.id for win in wins}
    for gain in overview.gains:
        if len(gain.wins) > 1 and all(win.id in included for win in gain.wins):
            together = f"{gain.headline}, timed directly ({_cited(gain.evidence)})" if gain.evidence else None
            figure = together or f"not yet measured (`{HOW_TO_MEASURE}`)"
            yield f"- Together, {as_text(gain.kernel)} on {as_text(gain.device)} against its first version: {figure}."


def _details(wins: list[Experiment]) -> Iterator[str]:
    for win in wins:
        facts = wording.provenance(win)
        yield f"- **{as_text(wording.subject(win))}**, in {as_text(record_path(win))}"
        yield f"  - Files: {as_text(', '.join(win.patch.paths))}"
        yield from (
            f"  - {label}: {as_text(facts[label])}" for label in ("Incumbent ran", "Candidate ran") if label in facts
        )


def _plan(wins: list[Experiment]) -> Iterator[str]:
    yield (
        "Each change was checked against an fp64 oracle and against torch, then timed. A speedup was "
        "measured against the version before it, in fresh processes that took turns. To repeat that:\n"
    )
    yield from (f"- `qx review rerun {win.id}`" for win in wins)


def _results(history: ReviewHistory, wins: list[Experiment]) -> Iterator[str]:
    for win in wins:
        claim = history.claim_of(win)
        yield f"### {as_text(wording.subject(win))}\n"
        where = wording.setup(claim).replace(claim.device, history.device_of(claim), 1)
        yield f"**{as_text(history.result(win))}** on {as_text(where)}. All figures below: {_cited(claim)}.\n"
        for grid in (wording.gate_grid(claim), wording.timing_grid(claim)):
            if grid.rows:
                yield table_row(*grid.head)
                yield table_row(*["---"] * len(grid.head))
                yield from (table_row(*map(as_text, row)) for row in grid.rows)
                yield ""
    yield wording.TIMING_NOTE


def _risks(history: ReviewHistory, wins: list[Experiment]) -> Iterator[str]:
    devices = as_text(", ".join(sorted(set(map(history.device_of, wins)))))
    yield f"- Measured only on {devices}, at the cases above. Other devices and shapes may differ."
    if len({win.environment.label for win in wins if win.environment}) > 1:
        yield "- The figures come from different devices, drivers, toolchains or hosts, and do not compare."
    for win in wins:
        yield from (f"- {risk} ({_cited(win)})." for risk in _risks_of(win))
    kernels = {win.kernel for win in wins}
    for each in history.applied:
        if each.kernel in kernels and each.id in history.lapsed and not history.today.is_undone(each):
            yield f"- The change of {_cited(each)} is in place, but not claimed: {as_text(history.lapsed[each.id])}."
    yield f"- To undo, newest first: {', '.join(f'`qx review revert {win.id}`' for win in reversed(wins))}."


def _risks_of(win: Experiment) -> Iterator[str]:
    if win.verdict == "KEPT":
        yield "qx left this change uncommitted: check that the branch holds it and its record"
    yield from (as_text(note.removesuffix(".")) for note in wording.allowances(win))
    if win.stale_devices:
        yield f"The edited source also runs on {as_text(', '.join(win.stale_devices))}, where it was not timed again"
    for name, result in win.gate_results.items():
        if result.status == "not_run":
            yield f"The check {as_text(name)} did not run"
    slower = [(timing.ratio, timing.case.label) for timing in win.timings if timing.ratio and timing.ratio < 1]
    if slower:
        ratio, label = min(slower)
        yield f"The least favourable case, {as_text(label)}, measured {ratio:.2f}×"
