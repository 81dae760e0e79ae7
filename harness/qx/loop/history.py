# SPDX-License-Identifier: MIT
"""One device's records, indexed for the rules. All progress derives from here, and nothing else is remembered."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from qx.contract.device import Device
from qx.contract.experiment import APPLIED, WINS, BeamChange, Experiment
from qx.contract.files import digest
from qx.contract.patch import Patch
from qx.record.store import was_applied

ENDINGS = ("kill", "retire")
VERSION = "Version"


def outcome_of(rule: str, experiment: Experiment) -> str | None:
    return next((decision.outcome for decision in experiment.decisions if decision.rule == rule), None)


def is_attempt(experiment: Experiment) -> bool:
    """Whether the loop tried an idea in it. Profiles, deferrals and a person's reviews try none."""
    return experiment.step is not None and experiment.proposer != "qx" and experiment.verdict != "DEFERRED"


def measures(what: str, experiment: Experiment) -> bool:
    """Whether it is a `profile` or an `overall`, even one that failed: asking again would only fail again."""
    return experiment.reason == what or outcome_of("measure", experiment) == what


def is_neutral(experiment: Experiment) -> bool:
    return experiment.verdict == "INCONCLUSIVE" and experiment.reason == "neutral"


def is_failure(experiment: Experiment) -> bool:
    """Whether a completed run speaks against the idea. An INCONCLUSIVE never does."""
    return experiment.verdict in ("REJECTED", "MIXED") or experiment.reason == "no_gain"


def since_last_win(attempts: Sequence[Experiment]) -> list[Experiment]:
    last = next((at for at in reversed(range(len(attempts))) if attempts[at].verdict in WINS), -1)
    return list(attempts[last + 1 :])


def fingerprint(patch: Patch) -> str:
    return digest(repr(sorted(patch.after.items())))


class History:
    def __init__(self, device_name: str, experiments: Iterable[Experiment] = ()) -> None:
        self.device_name = device_name
        self.attempts: list[Experiment] = []
        self.of_kernel: dict[str | None, list[Experiment]] = defaultdict(list)
        self.since_change: dict[str | None, list[Experiment]] = defaultdict(list)
        """By kernel: its last applied change and all that followed, which is what describes today's incumbent."""
        self.of_family: dict[str | None, list[Experiment]] = defaultdict(list)
        """Its attempts since it last ended, so that a family which was edited afterwards starts afresh."""
        self.steps: dict[tuple[str | None, str | None], Experiment] = {}
        """The newest record of each family's step."""
        self.dry_spell: list[Experiment] = []
        """The records since the last win or the last advice."""
        self.endings: dict[str, dict[str, tuple[BeamChange, Device | None]]] = defaultdict(dict)
        """By family and device name: the one index that covers other devices too."""
        self.waiting: dict[str, Experiment] = {}
        self.unwanted: dict[str, str] = {}
        """Fingerprints of the patches that a person rejected or reverted, with the id of that record."""
        self.applied: Counter[str | None] = Counter()
        """Wins, by kernel."""
        self.promoted: set[str] = set()
        self.advice_is_untried = False
        for experiment in experiments:
            self.add(experiment)

    def add(self, experiment: Experiment) -> None:
        if experiment.device == self.device_name:
            self._index(experiment)
        self._follow_reviews(experiment)
        for change in experiment.beam_changes:
            if change.action in ENDINGS:
                device = experiment.environment.device if experiment.environment else None
                self.endings[change.title][experiment.device] = (change, device)
                if experiment.device == self.device_name:
                    self.of_family.pop(change.title, None)
            elif change.action == "promote":
                self.promoted.add(change.reason)

    def including(self, experiment: Experiment) -> "History":
        """This history as it will be once `experiment` is recorded."""
        twin = History(self.device_name)
        for name, index in vars(self).items():
            if isinstance(index, defaultdict):
                getattr(twin, name).update({key: value.copy() for key, value in index.items()})
            else:
                setattr(twin, name, copy.copy(index))
        twin.add(experiment)
        return twin

    def ending(self, title: str) -> BeamChange | None:
        change, _ = self.endings[title].get(self.device_name, (None, None))
        return change

    def current_profile(self, kernel: str | None) -> Experiment | None:
        return next((record for record in reversed(self.since_change[kernel]) if measures("profile", record)), None)

    def wins_since(self, kernel: str, mark: str) -> list[Experiment]:
        """The applied wins since the kernel's last record that measures `mark` or has it as its goal."""
        wins = []
        for record in reversed(self.of_kernel[kernel]):
            if measures(mark, record) or (record.goal == mark and record.verdict != "DEFERRED"):
                break
            if record.verdict in APPLIED:
                wins.append(record)
        return wins[::-1]

    def judged_patches(self, kernel: str | None) -> dict[str, str]:
        """Fingerprints of the patches that need no second verdict, each with the id of its first."""
        judged = [record for record in self.since_change[kernel] if record.comparison or record.verdict == "REJECTED"]
        return {fingerprint(record.patch): record.id for record in judged} | self.unwanted

    def _index(self, experiment: Experiment) -> None:
        self.of_kernel[experiment.kernel].append(experiment)
        if was_applied(experiment):
            self.since_change[experiment.kernel] = []
        self.since_change[experiment.kernel].append(experiment)
        self.applied[experiment.kernel] += experiment.verdict in APPLIED
        self.dry_spell.append(experiment)
        if experiment.verdict in WINS or experiment.proposer == "advisor":
            self.dry_spell = []
        self.advice_is_untried = experiment.reason == "advice" or (
            self.advice_is_untried and not is_attempt(experiment)
        )
        if experiment.step is not None:
            self.steps[experiment.family, experiment.step] = experiment
            if experiment.verdict == "CANDIDATE":
                self.waiting[experiment.id] = experiment
        if is_attempt(experiment):
            self.attempts.append(experiment)
            self.of_family[experiment.family].append(experiment)

    def _follow_reviews(self, experiment: Experiment) -> None:
        action = outcome_of("review", experiment)
        if action in ("accept", "reject"):
            for reviewed in experiment.refers_to:
                self.waiting.pop(reviewed, None)
        if action in ("reject", "revert"):
            for patch in (experiment.patch, experiment.patch.reversed())[: 1 if action == "reject" else 2]:
                self.unwanted[fingerprint(patch)] = experiment.id
