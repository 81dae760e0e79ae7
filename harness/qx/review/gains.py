# SPDX-License-Identifier: MIT
"""Each kernel's gain from its first incumbent to today's. It is one direct measurement or none: never a product."""

from collections import defaultdict
from dataclasses import dataclass

from qx.base.errors import BadInput
from qx.contract.devices.device import Device
from qx.contract.devices.device_models import ran_on
from qx.contract.records.experiment import APPLIED, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.review import wording
from qx.review.history import ReviewHistory

HOW_TO_MEASURE = "qx report --measure"


@dataclass(frozen=True)
class Gain:
    kernel: str
    device: str
    wins: list[Experiment]
    """Those that hold."""
    evidence: Experiment | None
    """The record that timed the first incumbent against today's."""
    note: str
    unmeasured_since: Experiment | None = None
    """The newest of qx's changes that is in place, where no record says what they all gain today."""
    is_partial: bool = False
    """The evidence timed only some of the priority cases."""

    @property
    def unmeasured(self) -> bool:
        return self.unmeasured_since is not None

    def is_due_on(self, device: Device) -> bool:
        return self.unmeasured_since is not None and ran_on(self.unmeasured_since, device)

    @property
    def ratio(self) -> float | None:
        return self.evidence.comparison.ratio if self.evidence and self.evidence.comparison else None

    @property
    def is_faster(self) -> bool:
        if self.evidence and self.evidence.comparison:
            return min(self.evidence.comparison.round_ratios, default=0) > 1
        return any(win.speedup for win in self.wins)

    @property
    def headline(self) -> str:
        if self.ratio is None:
            return "not yet measured" if self.unmeasured else "unchanged"
        return f"{self.ratio:.2f}×"

    @property
    def spread(self) -> str:
        """The lowest and highest round."""
        return wording.round_range(self.evidence.comparison) if self.evidence and self.evidence.comparison else ""

    def as_json(self) -> dict[str, object]:
        return {
            "kernel": self.kernel,
            "device": self.device,
            "gain": self.ratio,
            "measured_in": self.evidence.id if self.evidence else None,
            "wins": [win.id for win in self.wins],
            "note": self.note,
        }


def by_kernel_and_device(history: ReviewHistory) -> dict[tuple[str, str], list[Experiment]]:
    """Of the kernels that the workspace still has."""
    groups = defaultdict(list)
    for each in history.experiments:
        if each.kernel and history.today.has_kernel(each.kernel):
            groups[each.kernel, history.device_of(each)].append(each)
    return dict(sorted(groups.items()))


def gains(history: ReviewHistory) -> list[Gain]:
    """One per kernel and device that has records, the largest first."""
    found = [_gain(history, kernel, device, own) for (kernel, device), own in by_kernel_and_device(history).items()]
    return sorted(found, key=lambda gain: (-(gain.ratio or 0), not gain.wins))


def _gain(history: ReviewHistory, kernel: str, device: str, own: list[Experiment]) -> Gain:
    applied = list(filter(history.is_applied, own))
    wins = [win for win in applied if win.id not in history.lapsed]
    in_place = [win for win in applied if win.id not in history.lapsed or not history.today.is_undone(win)]
    if in_place and (evidence := _overall(history, own, applied) or _sole_win(history, own, in_place)):
        assert evidence.comparison
        scope = _scope(history.workspace, evidence)
        note = f"{wording.rounds(evidence.comparison)}{scope}; {wording.counted(len(in_place), 'win')} applied."
        return Gain(kernel, device, wins, evidence, note, is_partial=bool(scope))
    if applied and applied[-1].id in history.lapsed:
        note = f"{applied[-1].id} no longer holds: {history.lapsed[applied[-1].id]}."
    elif wins:
        note = f"{wording.counted(len(wins), 'win')} applied, but no record times the first version against today's."
    else:
        waiting = sum(map(history.waits, own))
        note = f"No win is applied{f'; {waiting} waiting' if waiting else ''}."
    return Gain(kernel, device, wins, None, note, in_place[-1] if in_place else None)


def _overall(history: ReviewHistory, own: list[Experiment], applied: list[Experiment]) -> Experiment | None:
    """The newest that holds, unless a rerun has since spoken against one of the wins in it."""
    contradictions = {rerun.id for win in applied if (rerun := history.today.contradiction(win))}
    for each in reversed(own):
        if each.id in contradictions:
            break
        if each.reason == Reason.OVERALL and each.comparison and not history.today.doubt(each):
            return each
    return None


def _sole_win(history: ReviewHistory, own: list[Experiment], in_place: list[Experiment]) -> Experiment | None:
    """A win's baseline is the first incumbent if every earlier win had been taken out by then."""
    win = in_place[-1]
    if len(in_place) > 1 or win.id in history.lapsed or not (win.speedup and win.comparison):
        return None
    place = history.position[win.id]
    earlier = [each for each in own if each.verdict in APPLIED and history.position[each.id] < place]
    start = win.patch.reversed().after_digests.items()

    def was_taken_out(each: Experiment) -> bool:
        revert = history.settled_by(each)
        is_reverted = revert is not None and history.position[revert.id] < place
        return is_reverted or bool(each.patch.files and each.patch.reversed().after_digests.items() <= start)

    return history.claim_of(win) if all(map(was_taken_out, earlier)) else None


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
