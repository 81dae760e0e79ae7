# SPDX-License-Identifier: MIT
"""The kinds of work that end in one record. A job pickles, so that it can run on another machine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from qx.contract.records.experiment import Experiment, Outcome, Proposal, Search
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.propose.patches.candidates import then

# Both load heavy libraries, and `qx beam` plans jobs without running any.
if TYPE_CHECKING:
    from qx.judge.judge import Judge
    from qx.propose.search.tune import TuneResult


@dataclass(frozen=True)
class Job(ABC):
    proposal: Proposal
    in_run: bool = field(default=False, kw_only=True)
    """In a run a failing incumbent is recorded, so that other kernels get their turn."""

    @property
    def kernel(self) -> str:
        assert self.proposal.kernel
        return self.proposal.kernel

    @abstractmethod
    def run(self, judge: "Judge") -> Experiment:
        """Only `Runner` calls this."""


@dataclass(frozen=True)
class TryJob(Job):
    """Judges a candidate, after a search over the knobs of `variants` on top of its patch."""

    variants: Sequence[str] = ()
    search_seconds: float = 0
    earlier_searches: Sequence[Experiment] = ()
    judged: Mapping[str, str] = field(default_factory=dict)
    """Fingerprints of the patches that have their verdict already, with its id."""
    search_seed: int | None = None
    seed: int | None = None
    """For the judge's cases and data."""

    def run(self, judge: "Judge") -> Experiment:
        proposal = self.proposal
        if self.variants:
            found = self.search(judge, judge.workspace.patched(proposal.patch).kernel(self.kernel))
            search = pooled([proposal.search, found.search], side_by_side=False) if proposal.search else found.search
            proposal = proposal.replace(search=search, patch=then(proposal.patch, found.patch))
            if not proposal.patch.files:
                if self.in_run and any(trial.status != "ok" for trial in search.trials):
                    judge.gated(self.kernel)  # raises where the fault is the incumbent's
                return judge.experiment(proposal, self._without_finalist(search, found.summary))
            judge.progress.note(found.summary)
        if earlier := self.judged.get(proposal.patch.fingerprint):
            repeated = proposal.replace(patch=Patch(), refers_to=[*proposal.refers_to, earlier])
            explanation = f"{earlier} already decided on this very change."
            return judge.experiment(repeated, Outcome("RECORDED", Reason.DUPLICATE, explanation))
        return judge.judge(proposal, self.seed)

    def search(self, judge: "Judge", kernel: Kernel) -> "TuneResult":
        from qx.judge.timing.screen import Screen
        from qx.propose.search.tune import tune

        with Screen(judge, kernel) as screen:
            variants, earlier, seconds = list(self.variants), self.earlier_searches, self.search_seconds
            return tune(kernel, judge.device, variants, screen, earlier, judge.progress, seconds, self.search_seed)

    def _without_finalist(self, search: Search, summary: str) -> Outcome:
        """Only a search in which something ran speaks against its variants."""
        ran = [trial for trial in search.trials if trial.status == "ok"]
        only_today_builds = len(ran) < 2 and any(trial.status == Reason.BUILD_FAILED for trial in search.trials)
        if any(trial.setting.variant in self.variants for trial in ran) and not only_today_builds:
            return Outcome("RECORDED", Reason.NO_GAIN, summary)
        if search.trials:
            return Outcome("INCONCLUSIVE", Reason.SEARCH_FAILED, summary)
        return Outcome("DEFERRED", Reason.NEEDS_DEVICE, summary)


@dataclass(frozen=True)
class BaselineJob(Job):
    def run(self, judge: "Judge") -> Experiment:
        return judge.baseline(self.kernel)


@dataclass(frozen=True)
class ProfileJob(Job):
    def run(self, judge: "Judge") -> Experiment:
        return judge.profile(self.kernel)


@dataclass(frozen=True)
class OverallJob(Job):
    """Times the first incumbent against today's."""

    to_first: Patch

    def run(self, judge: "Judge") -> Experiment:
        from qx.judge.evaluation import IncumbentFails

        try:
            return judge.overall(self.kernel, self.to_first)
        except IncumbentFails:
            explanation = "The first incumbent fails today's gates, so no overall gain is measured."
            return judge.experiment(self.proposal, Outcome("RECORDED", Reason.NO_CHANGE, explanation))


@dataclass(frozen=True)
class NoteJob(Job):
    """A record without a measurement, which still takes the device's provenance."""

    outcome: Outcome

    def run(self, judge: "Judge") -> Experiment:
        return judge.experiment(self.proposal, self.outcome)


def measurement_of(kernel: str) -> Proposal:
    """For a job that measures the incumbent. The judge gives the record its title."""
    return Proposal(kernel=kernel, title=f"{kernel}: measure the incumbent", proposer="qx")


def pooled(searches: Sequence[Search], *, side_by_side: bool) -> Search:
    """Searches of disjoint parts at one time, or of one space in turn. A setting's last trial counts."""
    sizes, seconds = [each.space_size for each in searches], [each.seconds for each in searches]
    return Search(
        space_size=sum(sizes) if side_by_side else sizes[-1],
        trials=list({trial.setting: trial for each in searches for trial in each.trials}.values()),
        seconds=max(seconds) if side_by_side else sum(seconds),
        choosing_seconds=max(each.choosing_seconds for each in searches),
    )
