# SPDX-License-Identifier: MIT
"""One device's records, indexed for the rules. All progress derives from here, and nothing else is remembered."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from qx.contract.devices.device import Device
from qx.contract.devices.device_models import ran_on
from qx.contract.records.experiment import APPLIED, WINS, BeamChange, Experiment
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.record.aftermath import Aftermath
from qx.record.store import was_applied

ENDINGS = ("kill", "retire")
VERSION = "Version"
# No search tries most of a large space. With this many settings it has had a fair try.
ENOUGH_TRIALS = 32


def is_attempt(experiment: Experiment) -> bool:
    """Whether the loop tried an idea in it. Profiles, deferrals and a person's reviews try none."""
    return experiment.step is not None and experiment.proposer != "qx" and not leaves_step_open(experiment)


def leaves_step_open(experiment: Experiment) -> bool:
    return experiment.verdict == "DEFERRED" or experiment.reason == Reason.NODE_LOST


def measures(what: str, experiment: Experiment) -> bool:
    """Whether it is a `profile` or an `overall`, even one that failed: asking again would only fail again."""
    return what in (experiment.reason, experiment.outcome_of("measure")) and experiment.reason != Reason.NODE_LOST


def is_neutral(experiment: Experiment) -> bool:
    return experiment.verdict == "INCONCLUSIVE" and experiment.reason == Reason.NEUTRAL


def is_failure(experiment: Experiment) -> bool:
    """Whether a completed run speaks against the idea. An INCONCLUSIVE never does."""
    found_nothing = experiment.reason == Reason.NO_GAIN and not is_cut_short(experiment)
    return experiment.verdict in ("REJECTED", "MIXED") or found_nothing


def is_cut_short(experiment: Experiment) -> bool:
    """Whether it is a search that found nothing, but ran out of time with most of its settings untried."""
    search = experiment.search if experiment.reason == Reason.NO_GAIN else None
    return search is not None and len(search.trials) < min(search.space_size / 2, ENOUGH_TRIALS)


def since_last_win(attempts: Sequence[Experiment]) -> list[Experiment]:
    last = next((at for at in reversed(range(len(attempts))) if attempts[at].verdict in WINS), -1)
    return list(attempts[last + 1 :])


class History:
    def __init__(self, device: Device | None, experiments: Iterable[Experiment] = ()) -> None:
        self.device, self.device_name = device, device.name if device else ""
        self.aftermath = Aftermath()
        self.unwritten = Patch()
        """That of a win which is foreseen, and so not yet in the files."""
        self.of_namesakes: set[str] = set()
        """The ids of the records from devices that have this one's name and another architecture."""
        self.attempts: list[Experiment] = []
        self.of_kernel: dict[str | None, list[Experiment]] = defaultdict(list)
        self.since_change: dict[str | None, list[Experiment]] = defaultdict(list)
        """By kernel: its last applied change and all that followed, which is what describes today's incumbent."""
        self.of_family: dict[str | None, list[Experiment]] = defaultdict(list)
        """Its attempts since it last ended, so that a family which was edited afterwards starts afresh."""
        self.steps: dict[tuple[str | None, str | None], Experiment] = {}
        """The newest record of each family's step."""
        self.since_progress: list[Experiment] = []
        """The records since the last win or the last advice."""
        self.endings: dict[str, dict[str, tuple[BeamChange, Device | None]]] = defaultdict(dict)
        """By family and device, this one under its name: the one index that covers other devices too."""
        self.final_wins: dict[str, list[Experiment]] = {}
        """By family: those with which it last ended."""
        self.waiting: dict[str, Experiment] = {}
        self.unwanted: dict[str, str] = {}
        """Fingerprints of the patches that a person rejected or reverted, with the id of that record."""
        self.applied: Counter[str | None] = Counter()
        """Wins, by kernel."""
        self.promoted: set[str] = set()
        self.failing: dict[str | None, Experiment] = {}
        """By kernel: the record that its incumbent fails a gate, until a later one passes."""
        self.advice_is_untried = False
        self._current_profiles: dict[str | None, Experiment] = {}
        self._wins_since: dict[tuple[str | None, str], list[Experiment]] = defaultdict(list)
        for experiment in experiments:
            self.add(experiment)

    def add(self, experiment: Experiment) -> None:
        is_here = self.device is not None and ran_on(experiment, self.device)
        if is_here:
            self._index(experiment)
        elif experiment.device == self.device_name:
            self.of_namesakes.add(experiment.id)
        self.aftermath.add(experiment)
        self._follow_reviews(experiment)
        for change in experiment.beam_changes:
            if change.action in ENDINGS:
                device = experiment.environment.device if experiment.environment else None
                model = repr([experiment.device, device and (device.architecture or device.silicon)])
                self.endings[change.title][self.device_name if is_here else model] = (change, device)
                if is_here:
                    attempts = self.of_family.pop(change.title, [])
                    self.final_wins[change.title] = [each for each in attempts if each.verdict in WINS]
            elif change.action == "promote":
                self.promoted.add(change.reason)

    def including(self, experiment: Experiment) -> "History":
        """This history as it will be once `experiment` is recorded."""
        twin = self.copy()
        twin.add(experiment)
        if was_applied(experiment):
            twin.unwritten = Patch(files=[*self.unwritten.files, *experiment.patch.files])
        return twin

    def copy(self) -> "History":
        twin = History(self.device)
        for name, index in vars(self).items():
            if isinstance(index, defaultdict):
                getattr(twin, name).update({key: value.copy() for key, value in index.items()})
            else:
                setattr(twin, name, copy.copy(index))
        return twin

    def ending(self, title: str) -> BeamChange | None:
        change, _ = self.endings.get(title, {}).get(self.device_name, (None, None))
        return change

    def current_profile(self, kernel: str | None) -> Experiment | None:
        return self._current_profiles.get(kernel)

    def wins_since(self, kernel: str, mark: Literal["overall", "simpler"]) -> list[Experiment]:
        """The applied wins since the kernel was last measured overall, or since the last try at simplifying it."""
        return self._wins_since[kernel, mark]

    def _index(self, experiment: Experiment) -> None:
        self._index_by_kernel(experiment)
        self.since_progress.append(experiment)
        if experiment.verdict in WINS or experiment.proposer == "advisor":
            self.since_progress = []
        self.advice_is_untried = experiment.reason == Reason.ADVICE or (
            self.advice_is_untried and not is_attempt(experiment)
        )
        if experiment.step is not None:
            self.steps[experiment.family, experiment.step] = experiment
            if experiment.verdict == "CANDIDATE":
                self.waiting[experiment.id] = experiment
        if is_attempt(experiment):
            self.attempts.append(experiment)
            self.of_family[experiment.family].append(experiment)

    def _index_by_kernel(self, experiment: Experiment) -> None:
        kernel = experiment.kernel
        self.of_kernel[kernel].append(experiment)
        if experiment.reason == Reason.INCUMBENT_FAILS:
            self.failing[kernel] = experiment
            return
        if was_applied(experiment) or (experiment.timings and experiment.goal not in ("fixes", "new")):
            self.failing.pop(kernel, None)
        if was_applied(experiment):
            self.since_change[kernel] = []
            self._current_profiles.pop(kernel, None)
        self.since_change[kernel].append(experiment)
        if experiment.verdict in APPLIED:
            self.applied[kernel] += 1
            for mark in ("overall", "simpler"):
                self._wins_since[kernel, mark].append(experiment)
        if measures("profile", experiment):
            self._current_profiles[kernel] = experiment
        if measures("overall", experiment):
            self._wins_since[kernel, "overall"] = []
        if experiment.goal == "simpler" and not leaves_step_open(experiment):
            self._wins_since[kernel, "simpler"] = []

    def _follow_reviews(self, experiment: Experiment) -> None:
        action = experiment.outcome_of("review")
        if action in ("accept", "reject"):
            for reviewed in experiment.refers_to:
                self.waiting.pop(reviewed, None)
        if action in ("reject", "revert"):
            for patch in (experiment.patch, experiment.patch.reversed())[: 1 if action == "reject" else 2]:
                self.unwanted[patch.fingerprint] = experiment.id
