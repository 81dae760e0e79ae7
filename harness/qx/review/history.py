# SPDX-License-Identifier: MIT
"""Where each experiment stands today. Records never change, so this follows from the later ones that refer to it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from qx.contract.experiment import APPLIED, WINS, Decision, Experiment
from qx.contract.reasons import Reason
from qx.review import wording

Action = Literal["accept", "reject", "revert", "rerun"]
_RULE = "review"
RERUN_VERDICT = "verdict of the rerun"


def decided(action: Action, reason: str) -> Decision:
    return Decision(rule=_RULE, outcome=action, reason=reason)


def action_of(experiment: Experiment) -> str | None:
    return experiment.outcome_of(_RULE)


def verdict_of(experiment: Experiment) -> tuple[str, str]:
    """The judge's verdict and its reason, also where a rerun is recorded without one."""
    judged = (decision for decision in experiment.decisions if decision.rule == RERUN_VERDICT)
    return next(((each.outcome, each.reason) for each in judged), (experiment.verdict, wording.outcome(experiment)))


class ReviewHistory:
    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.experiments = experiments
        self.position = {experiment.id: index for index, experiment in enumerate(experiments)}
        self._followers: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in experiments:
            for earlier in self.referred_to(experiment):
                self._followers[earlier.id].append(experiment)
        self.waiting = [each for each in experiments if each.verdict == "CANDIDATE" and not self.settled_by(each)]
        self.wins = [each for each in experiments if each.verdict in APPLIED and not self.settled_by(each)]
        """Those that are applied and not reverted."""
        self._waiting_ids = {each.id for each in self.waiting}

    def referred_to(self, experiment: Experiment) -> list[Experiment]:
        places = (self.position[earlier] for earlier in experiment.refers_to if earlier in self.position)
        return [self.experiments[place] for place in places if place < self.position[experiment.id]]

    def followers(self, experiment: Experiment) -> list[Experiment]:
        return self._followers.get(experiment.id, [])

    def since(self, experiment: Experiment) -> Sequence[Experiment]:
        return self.experiments[self.position[experiment.id] + 1 :]

    def wins_since(self, experiment: Experiment) -> list[Experiment]:
        return [win for win in self.wins if self.position[win.id] > self.position[experiment.id]]

    def waits(self, experiment: Experiment) -> bool:
        return experiment.id in self._waiting_ids

    def settled_by(self, experiment: Experiment) -> Experiment | None:
        """The later record that reverted this win, or that ended its wait."""
        if experiment.verdict in APPLIED:
            return next((later for later in self.followers(experiment) if later.reason == Reason.REVERTED), None)
        settling = next((later for later in self.followers(experiment) if _settles(later, experiment)), None)
        if settling or experiment.verdict != "CANDIDATE":
            return settling
        # `qx try` followed by `qx try --apply` judges one patch twice, and neither record names the other.
        return next((later for later in self.since(experiment) if _wins_again(later, experiment)), None)

    def latest(self, experiment: Experiment) -> Experiment:
        """The record under which this win is waiting or applied now, so that an older id still names it."""
        while experiment.verdict == "CANDIDATE" and (later := self.settled_by(experiment)) and later.verdict in WINS:
            experiment = later
        return experiment

    def standing(self, experiment: Experiment) -> str:
        """A few words, or none where nothing has happened since and nothing is due."""
        later = self.settled_by(experiment)
        if later is None:
            return "waits for you" if self.waits(experiment) else ""
        if later.reason == Reason.REVERTED:
            return f"reverted by {later.id}"
        if later.reason == Reason.BY_PERSON:
            return f"rejected in {later.id}"
        return f"{'applied' if later.verdict in APPLIED else 'judged again'} as {later.id}"


def _settles(later: Experiment, earlier: Experiment) -> bool:
    if action_of(later) in ("accept", "reject"):
        # A measurement that was noisy, crashed or never took place says nothing against a win, so it goes on waiting.
        return later.verdict not in ("INCONCLUSIVE", "DEFERRED", "RECORDED") or later.reason == Reason.NEUTRAL
    return _wins_again(later, earlier)


def _wins_again(later: Experiment, earlier: Experiment) -> bool:
    return later.verdict in WINS and later.device == earlier.device and later.patch.after == earlier.patch.after
