# SPDX-License-Identifier: MIT
"""Each kernel's gain from its first incumbent to today's. It is one direct measurement or none: never a product."""

from dataclasses import dataclass

from qx.base.errors import BadInput
from qx.base.files import digest
from qx.contract.experiment import APPLIED, Experiment
from qx.contract.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.store import was_applied
from qx.review import wording
from qx.review.history import ReviewHistory

HOW_TO_MEASURE = "qx report --measure"


@dataclass(frozen=True)
class Gain:
    kernel: str
    device: str
    wins: list[Experiment]
    evidence: Experiment | None
    """The record that timed the first incumbent against today's."""
    note: str

    @property
    def ratio(self) -> float | None:
        return self.evidence.comparison.ratio if self.evidence and self.evidence.comparison else None

    @property
    def unmeasured(self) -> bool:
        return bool(self.wins) and self.evidence is None

    @property
    def headline(self) -> str:
        if self.ratio is None:
            return "not yet measured" if self.wins else "unchanged"
        return f"{self.ratio:.2f}×"

    def as_json(self) -> dict[str, object]:
        return {
            "kernel": self.kernel,
            "device": self.device,
            "gain": self.ratio,
            "measured_in": self.evidence.id if self.evidence else None,
            "wins": [win.id for win in self.wins],
            "note": self.note,
        }


def gains(workspace: Workspace, history: ReviewHistory) -> list[Gain]:
    """One per kernel and device that has records, the largest first."""
    pairs = sorted({(each.kernel, each.device) for each in history.experiments if each.kernel})
    found = [_gain(workspace, history, kernel, device) for kernel, device in pairs]
    return sorted(found, key=lambda gain: (-(gain.ratio or 0), not gain.wins))


def _gain(workspace: Workspace, history: ReviewHistory, kernel: str, device: str) -> Gain:
    own = [each for each in history.experiments if (each.kernel, each.device) == (kernel, device)]
    wins = [win for win in history.wins if (win.kernel, win.device) == (kernel, device)]
    if not wins:
        waiting = sum(map(history.waits, own))
        return Gain(kernel, device, wins, None, f"No win is applied{f'; {waiting} waiting' if waiting else ''}.")
    applied = f"{wording.counted(len(wins), 'win')} applied"
    direct = [*_overall_since_last_change(own), *_sole_win(history, own, wins)]
    for evidence in direct:
        if evidence.comparison and _describes_today(workspace, evidence):
            spread = wording.rounds(evidence.comparison)
            return Gain(kernel, device, wins, evidence, f"{spread}{_scope(workspace, evidence)}; {applied}.")
    why = "its files have changed since it was measured" if direct else "no record times the first against today's"
    return Gain(kernel, device, wins, None, f"{applied}, but {why}.")


def _overall_since_last_change(own: list[Experiment]) -> list[Experiment]:
    last_change = max(index for index, each in enumerate(own) if was_applied(each))
    return [each for each in reversed(own[last_change:]) if each.reason == Reason.OVERALL and each.comparison]


def _sole_win(history: ReviewHistory, own: list[Experiment], wins: list[Experiment]) -> list[Experiment]:
    """A win's baseline is the first incumbent if every earlier win had been reverted by then."""
    if len(wins) > 1 or wins[0].speedup is None:
        return []
    place = history.position[wins[0].id]
    earlier = [each for each in own if each.verdict in APPLIED and history.position[each.id] < place]
    return wins if all(history.position[(history.settled_by(each) or each).id] < place for each in earlier) else []


def _describes_today(workspace: Workspace, evidence: Experiment) -> bool:
    after = evidence.patch.after if evidence.verdict in APPLIED else {}
    expected = evidence.incumbent | {path: digest(text or "") for path, text in after.items()}
    try:
        return all(digest(workspace.read(path) or "") == sha for path, sha in expected.items())
    except BadInput:
        return False


def _scope(workspace: Workspace, evidence: Experiment) -> str:
    """A win's figure covers only the cases that it changed, which may be fewer than the kernel has."""
    if not evidence.environment or not evidence.kernel:
        return ""
    try:
        cases = workspace.kernel(evidence.kernel).contract.priority_cases(evidence.environment.device.device_class)
    except BadInput:
        return ""
    timed = sum(bool(timing.case.weight and timing.candidate) for timing in evidence.timings)
    return f", on the {timed} of {len(cases)} priority cases that changed" if timed < len(cases) else ""
