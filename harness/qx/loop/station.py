# SPDX-License-Identifier: MIT
"""The device's side of an experiment. Jobs and results pickle, and nothing here plans or records."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from qx.beam.history import fingerprint
from qx.contract.experiment import Decision, Experiment, Proposal, Search, Verdict
from qx.contract.patch import Patch
from qx.contract.workspace import Kernel
from qx.judge.judge import GateReport, Judge
from qx.judge.timing.screen import Screen
from qx.propose.patches.candidates import then
from qx.propose.search.tune import TuneResult, tune

Part = Mapping[str, Mapping[str, list[int]]]
"""Of a search space: for some variants, some values of each knob."""


@dataclass(frozen=True)
class Try:
    """Judge a proposal, after a search over the knobs of `variants` on top of its patch."""

    proposal: Proposal
    variants: Sequence[str] = ()
    search_seconds: float = 0
    earlier_searches: Sequence[Experiment] = ()
    judged: Mapping[str, str] = field(default_factory=dict)
    """Fingerprints of the patches that have their verdict already, with its id."""
    seed: int | None = None
    """For the search's random choices."""


@dataclass(frozen=True)
class Scout:
    """Search one part of a space. Its result is never recorded: it only holds the trials."""

    proposal: Proposal
    part: Part
    search_seconds: float
    earlier_searches: Sequence[Experiment] = ()


@dataclass(frozen=True)
class Profile:
    proposal: Proposal


@dataclass(frozen=True)
class Overall:
    kernel: str
    to_first: Patch


@dataclass(frozen=True)
class Note:
    """A record without a measurement, which still takes the device's provenance."""

    proposal: Proposal
    verdict: Verdict
    reason: str
    explanation: str


Job = Try | Scout | Profile | Overall | Note


class Station:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self.device = judge.device
        self.sandboxed = judge.session.sandboxed
        self.progress = judge.progress
        self.node: str | None = None
        self.setup = f"{self.device.driver} {self.device.tier} {judge.session.builder.compiler.toolchain.version}"

    def gate(self, kernel: str, patch: Patch) -> GateReport:
        return self._judge.gate(kernel, patch)

    def perform(self, job: Job) -> Experiment:
        started = time.monotonic()
        match job:
            case Try():
                experiment = self._try(job)
                started -= job.proposal.search.seconds if job.proposal.search else 0
            case Scout():
                experiment = self._scout(job)
            case Profile(proposal):
                why = proposal.model_dump(include={"family", "step", "hypothesis"}) | {"decisions": proposal.decisions}
                experiment = self._judge.profile(str(proposal.kernel)).model_copy(update=why)
            case Overall(kernel, to_first):
                asked = Decision(rule="measure", outcome="overall", reason="Several wins' gains do not multiply.")
                experiment = self._judge.overall(kernel, to_first).model_copy(update={"decisions": [asked]})
            case Note(proposal, verdict, reason, explanation):
                experiment = self._judge.unmeasured(proposal, verdict, reason, explanation)
        return experiment.model_copy(update={"seconds": time.monotonic() - started})

    def _try(self, job: Try) -> Experiment:
        judge, proposal = self._judge, job.proposal
        if job.variants:
            kernel = judge.workspace.patched(proposal.patch).kernel(str(proposal.kernel))
            found = self._search(kernel, list(job.variants), job, job.seed)
            if proposal.search:
                found = replace(found, search=pooled([proposal.search, found.search], side_by_side=False))
            proposal = proposal.model_copy(update={"search": found.search, "patch": then(proposal.patch, found.patch)})
            if not proposal.patch.files:
                return judge.unmeasured(proposal, *_without_finalist(found, job.variants), found.summary)
            self.progress.note(found.summary)
        if earlier := job.judged.get(fingerprint(proposal.patch)):
            repeated = proposal.model_copy(update={"patch": Patch(), "refers_to": [*proposal.refers_to, earlier]})
            return judge.unmeasured(
                repeated, "RECORDED", "duplicate", f"{earlier} already decided on this very change."
            )
        return judge.judge(proposal)

    def _scout(self, job: Scout) -> Experiment:
        kernel = self._judge.workspace.kernel(str(job.proposal.kernel))
        variants = kernel.contract.variants
        narrowed = {name: variants[name].model_copy(update={"knobs": dict(knobs)}) for name, knobs in job.part.items()}
        contract = kernel.contract.model_copy(update={"variants": variants | narrowed})
        found = self._search(replace(kernel, contract=contract), list(job.part), job)
        proposal = job.proposal.model_copy(update={"search": found.search})
        return self._judge.unmeasured(proposal, "RECORDED", "part", found.summary)

    def _search(self, kernel: Kernel, variants: list[str], job: Try | Scout, seed: int | None = None) -> TuneResult:
        with Screen(self._judge, kernel) as screen:
            earlier, seconds = job.earlier_searches, job.search_seconds
            return tune(kernel, self.device, variants, screen, earlier, self.progress, seconds, seed)


def pooled(searches: Sequence[Search], *, side_by_side: bool) -> Search:
    """Searches of disjoint parts at one time, or of one space in turn. A setting's last trial counts."""
    sizes, seconds = [each.space_size for each in searches], [each.seconds for each in searches]
    return Search(
        space_size=sum(sizes) if side_by_side else sizes[-1],
        trials=list({trial.setting: trial for each in searches for trial in each.trials}.values()),
        seconds=max(seconds) if side_by_side else sum(seconds),
        choosing_seconds=max(each.choosing_seconds for each in searches),
    )


def _without_finalist(found: TuneResult, variants: Sequence[str]) -> tuple[Verdict, str]:
    """Only a search in which something ran speaks against its variants."""
    if any(trial.status == "ok" and trial.setting.variant in variants for trial in found.search.trials):
        return "RECORDED", "no_gain"
    return ("INCONCLUSIVE", "search_failed") if found.search.trials else ("DEFERRED", "needs_device")
