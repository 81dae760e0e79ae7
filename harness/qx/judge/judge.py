# SPDX-License-Identifier: MIT
"""The one judge. Whoever proposes, only this produces a verdict and its numbers."""

import secrets
from typing import Any

from qx.contract.records.experiment import Experiment, Outcome, Proposal
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import draft_path
from qx.device.session import DeviceSession
from qx.device.torch_device import torch_device_for
from qx.git.repo import head_commit
from qx.judge.evaluation import Evaluation, IncumbentFails
from qx.judge.gates.runner import GateReport
from qx.judge.judgement import Judgement
from qx.judge.sides import Side
from qx.judge.spills import new_spills
from qx.judge.timing.profile import profile_report

NO_PATCH = Patch()


class Judge:
    def __init__(self, session: DeviceSession) -> None:
        self.session, self.workspace = session, session.workspace
        self.device, self.progress = session.device, session.progress
        self.torch_device = torch_device_for(session.device)
        self._proven: set[str] = set()

    def judge(self, proposal: Proposal, seed: int | None = None) -> Experiment:
        """Builds, gates, times and decides. A win is CANDIDATE here; applying it is the recorder's business."""
        judgement = self._begin(proposal, seed)
        passed = judgement.build_and_gate()
        is_sound = passed or judgement.outcome.reason == Reason.NEEDS_DEVICE
        spills = new_spills(self.session, judgement.evaluation, proposal.patch) if is_sound else []
        if passed:
            judgement.time()
        if judgement.outcome.verdict == "CANDIDATE":
            judgement.check_finalist()
        return self._finish(judgement).with_decisions(*spills)

    def gate(
        self, kernel_name: str, patch: Patch = NO_PATCH, seed: int | None = None, large: bool = False
    ) -> GateReport:
        evaluation = self.evaluation(kernel_name, patch, seed)
        return evaluation.admit(everything=not patch.files) or evaluation.gate(with_incumbent=False, large=large)

    def gated(self, kernel_name: str) -> Experiment:
        """The record that the incumbent passes both gates here. Nothing is timed."""
        return self._finish(self._incumbent_gated(kernel_name, Reason.GATED))

    def baseline(self, kernel_name: str) -> Experiment:
        return self._finish(self._incumbent_alone(kernel_name, Reason.BASELINE))

    def profile(self, kernel_name: str) -> Experiment:
        judgement = self._incumbent_alone(kernel_name, Reason.PROFILE)
        if judgement.outcome.verdict != "RECORDED":
            return self._finish(judgement)
        report = profile_report(self.session, judgement.evaluation.timed_cases(paired=False), judgement.timings)
        return self._finish(judgement).replace(explanation=report.conclusion, profile=report)

    def overall(self, kernel_name: str, to_first: Patch) -> Experiment:
        """Today's incumbent against the first, measured directly."""
        title = f"{kernel_name}: the first incumbent against today's"
        judgement = self._begin(Proposal(kernel=kernel_name, title=title, proposer="qx"), to_first=to_first)
        if judgement.build_and_gate(everything=True):
            judgement.time()
        if judgement.comparison and judgement.outcome.reason != Reason.IMPLAUSIBLE:
            judgement.outcome = Outcome("RECORDED", Reason.OVERALL, judgement.outcome.explanation)
        return self._finish(judgement).replace(incumbent=self.incumbent_hashes(kernel_name))

    def experiment(self, proposal: Proposal, outcome: Outcome, **evidence: Any) -> Experiment:
        """The record of `outcome`, with this device's provenance."""
        name = proposal.kernel or ""
        is_for_draft = proposal.patch.files and self.workspace.read(draft_path(name)) is not None
        contract = self.workspace.kernel(name).contract if is_for_draft or self.workspace.has_kernel(name) else None
        return Experiment.of(
            proposal,
            verdict=outcome.verdict,
            reason=outcome.reason,
            explanation=outcome.explanation,
            device=self.device.name,
            incumbent=self.incumbent_hashes(name) if contract else {},
            timed_at=self.workspace.timed_at.get(name, []),
            error_budget=contract.error_budget if contract else {},
            shipped_flags=contract.build.shipped_flags if contract else None,
            environment=self.session.environment(),
            commit=head_commit(self.workspace.root),
        ).replace(**evidence)

    def evaluation(
        self, kernel_name: str, patch: Patch, seed: int | None = None, to_first: Patch | None = None
    ) -> Evaluation:
        return Evaluation(self.session, self.torch_device, kernel_name, patch, draw_seed(seed), self._proven, to_first)

    def incumbent_hashes(self, kernel_name: str) -> dict[str, str]:
        side = Side(self.workspace.kernel(kernel_name).routing(self.device))
        return side.input_hashes(side.routed())

    def _begin(self, proposal: Proposal, seed: int | None = None, to_first: Patch | None = None) -> Judgement:
        assert proposal.kernel
        # The proposal is frozen by now, so it cannot depend on the seed.
        return Judgement(self.session, proposal, self.evaluation(proposal.kernel, proposal.patch, seed, to_first))

    def _finish(self, judgement: Judgement) -> Experiment:
        return judgement.entered_in(self.experiment(judgement.proposal, judgement.outcome))

    def _incumbent_gated(self, kernel_name: str, reason: Reason) -> Judgement:
        judgement = self._begin(Proposal(kernel=kernel_name, title=f"{kernel_name}: {reason}", proposer="qx"))
        evaluation = judgement.evaluation
        report = evaluation.admit(everything=True) or evaluation.gate(with_incumbent=False)
        if judgement.note_gates(report):
            evaluation.trust_winner()
            judgement.outcome = Outcome("RECORDED", reason, "The incumbent passes both gates.")
        elif report.reason != Reason.NEEDS_DEVICE:
            raise IncumbentFails(evaluation.kernel, report)
        return judgement

    def _incumbent_alone(self, kernel_name: str, reason: Reason) -> Judgement:
        judgement = self._incumbent_gated(kernel_name, reason)
        if judgement.outcome.verdict == "RECORDED":
            judgement.time(alone=Outcome("RECORDED", reason, "The incumbent passes both gates and was timed alone."))
        return judgement


def draw_seed(given: int | None) -> int:
    return secrets.randbits(48) if given is None else given
