# SPDX-License-Identifier: MIT
"""Where each experiment stands today. Records never change, so this follows from later ones and from the files."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from qx.contract.devices.device_models import device_labels
from qx.contract.records.experiment import APPLIED, WINS, Decision, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.aftermath import RERUN_VERDICT, REVIEW, Aftermath
from qx.record.standing import Today
from qx.review import wording

Action = Literal["accept", "reject", "revert", "rerun"]


def decided(action: Action, reason: str) -> Decision:
    return Decision(rule=REVIEW, outcome=action, reason=reason)


def action_of(experiment: Experiment) -> str | None:
    return experiment.outcome_of(REVIEW)


def verdict_of(experiment: Experiment) -> tuple[str, str]:
    """The judge's verdict and its reason, also where a rerun is recorded without one."""
    judged = (decision for decision in experiment.decisions if decision.rule == RERUN_VERDICT)
    return next(((each.outcome, each.reason) for each in judged), (experiment.verdict, wording.outcome(experiment)))


class ReviewHistory:
    def __init__(self, experiments: Sequence[Experiment], workspace: Workspace) -> None:
        self.experiments, self.workspace = experiments, workspace
        self._aftermath = Aftermath(experiments)
        self.today = Today(workspace, self._aftermath)
        self.position = {experiment.id: index for index, experiment in enumerate(experiments)}
        self._devices = device_labels(experiments)
        self._doubts: dict[str, str | None] = {}
        self._followers: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in experiments:
            for earlier in self.referred_to(experiment):
                self._followers[earlier.id].append(experiment)

    @cached_property
    def waiting(self) -> list[Experiment]:
        return list(filter(self.waits, self.experiments))

    @cached_property
    def applied(self) -> list[Experiment]:
        """The wins that qx applied and has not reverted."""
        return list(filter(self.is_applied, self.experiments))

    @cached_property
    def lapsed(self) -> dict[str, str]:
        """By id, for those of them that no longer describe the workspace: why not."""
        return {win.id: doubt for win in self.applied if (doubt := self.doubt(win))}

    @cached_property
    def wins(self) -> list[Experiment]:
        """Those that hold."""
        return [win for win in self.applied if win.id not in self.lapsed]

    def device_of(self, experiment: Experiment) -> str:
        return self._devices[experiment.id]

    def referred_to(self, experiment: Experiment) -> list[Experiment]:
        places = (self.position[earlier] for earlier in experiment.refers_to if earlier in self.position)
        return [self.experiments[place] for place in places if place < self.position[experiment.id]]

    def followers(self, experiment: Experiment) -> list[Experiment]:
        return self._followers.get(experiment.id, [])

    def since(self, experiment: Experiment) -> Sequence[Experiment]:
        return self.experiments[self.position[experiment.id] + 1 :]

    def applied_since(self, experiment: Experiment) -> list[Experiment]:
        return [win for win in self.applied if self.position[win.id] > self.position[experiment.id]]

    def is_applied(self, experiment: Experiment) -> bool:
        return experiment.verdict in APPLIED and not self.settled_by(experiment)

    def waits(self, experiment: Experiment) -> bool:
        is_open = experiment.verdict == "CANDIDATE" and not self.settled_by(experiment)
        return is_open and self.today.has_subject(experiment)

    def doubt(self, experiment: Experiment) -> str | None:
        """Why a win's figure may not be claimed today. None for a record that claims nothing."""
        if experiment.verdict in WINS and experiment.id not in self._doubts:
            self._doubts[experiment.id] = self.today.doubt(experiment, as_step=True)
        return self._doubts.get(experiment.id)

    def claim_of(self, win: Experiment) -> Experiment:
        """The record with the figures that hold: a rerun, once the files have moved on from the win's own."""
        return self.today.confirmation(win) or win

    def speedup_of(self, experiment: Experiment) -> float | None:
        if experiment.speedup is None or self.doubt(experiment):
            return None
        claim = self.claim_of(experiment)
        return claim.speedup or (claim.comparison.ratio if claim.comparison else None)

    def result(self, experiment: Experiment) -> str:
        """As `wording.outcome`, but with no figure that has stopped holding."""
        if self.doubt(experiment):
            return "to be measured again" if self.waits(experiment) else "no longer holds"
        speedup = self.speedup_of(experiment)
        return wording.faster(speedup, self.claim_of(experiment).comparison) if speedup else wording.outcome(experiment)

    def settled_by(self, experiment: Experiment) -> Experiment | None:
        """The later record that reverted or repeated this win, or that ended its wait."""
        if experiment.verdict in APPLIED:
            reverts = (later for later in self.followers(experiment) if later.reason == Reason.REVERTED)
            return next(reverts, self._aftermath.repeats.get(experiment.id))
        settling = next((later for later in self.followers(experiment) if self._settles(later, experiment)), None)
        return settling or (self._repeats.get(experiment.id) if experiment.verdict == "CANDIDATE" else None)

    def latest(self, experiment: Experiment) -> Experiment:
        """The record under which this win is waiting or applied now, so that an older id still names it."""
        while experiment.verdict == "CANDIDATE" and (later := self.settled_by(experiment)) and later.verdict in WINS:
            experiment = later
        return experiment

    def standing(self, experiment: Experiment) -> str:
        """A few words, or none where nothing has happened since and nothing is due."""
        later = self.settled_by(experiment)
        if later is None:
            return "waits for you" if self.waits(experiment) else self.doubt(experiment) or ""
        if later.reason == Reason.REVERTED:
            return f"reverted by {later.id}"
        if later.reason == Reason.BY_PERSON:
            return f"rejected in {later.id}"
        return f"{'applied' if later.verdict in APPLIED else 'judged again'} as {later.id}"

    def reasons_to_wait(self, win: Experiment) -> list[str]:
        doubt = self.doubt(win)
        return [*win.waits, *[f"accepting it measures it again, because {doubt}"] * bool(doubt)]

    @cached_property
    def _repeats(self) -> dict[str, Experiment]:
        """`qx try` followed by `qx try --apply` judges one patch twice, and neither record names the other."""
        repeats: dict[str, Experiment] = {}
        following: dict[tuple[str, str], Experiment] = {}
        for win in (each for each in reversed(self.experiments) if each.verdict in WINS):
            if (key := self._change_of(win)) in following:
                repeats[win.id] = following[key]
            following[key] = win
        return repeats

    def _settles(self, later: Experiment, earlier: Experiment) -> bool:
        if action_of(later) in ("accept", "reject"):
            # A measurement that was noisy, crashed or never took place does not refute a win, so it goes on waiting.
            return later.verdict not in ("INCONCLUSIVE", "DEFERRED", "RECORDED") or later.reason == Reason.NEUTRAL
        return later.verdict in WINS and self._change_of(later) == self._change_of(earlier)

    def _change_of(self, experiment: Experiment) -> tuple[str, str]:
        return self.device_of(experiment), experiment.patch.fingerprint
