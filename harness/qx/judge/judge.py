# SPDX-License-Identifier: MIT
"""The one judge. Whoever proposes, only this produces a verdict and its numbers."""

import secrets
import subprocess
import time
from dataclasses import replace
from typing import Any

from qx.contract.experiment import Experiment, GateResult, Proposal, Verdict
from qx.contract.patch import Patch
from qx.device.session import DeviceSession
from qx.device.torch_device import torch_device_for
from qx.device.worker import WorkerLost
from qx.experiment.waits import reasons_to_wait, stale_devices
from qx.judge.evaluation import Evaluation, IncumbentFails
from qx.judge.gates.placement import Misbehaved
from qx.judge.gates.reference import keep_freed_memory
from qx.judge.gates.repository_gates import run_repository_gates
from qx.judge.gates.runner import GateReport
from qx.judge.scope import adds_complexity, code_growth
from qx.judge.sides import Side
from qx.judge.timing.comparison import Measured, compare, time_alone
from qx.judge.timing.profile import profile_report
from qx.judge.timing.rounds import UnusableClock
from qx.judge.verdict import Outcome

__all__ = ["GateReport", "Judge"]

_VERDICTS: dict[str | None, Verdict] = {"wrong_result": "REJECTED", "forbidden": "REJECTED", "needs_device": "DEFERRED"}


class Judge:
    def __init__(self, session: DeviceSession) -> None:
        self.session, self.workspace, self.device, self.progress = (
            session,
            session.workspace,
            session.device,
            session.progress,
        )
        self.torch_device = torch_device_for(session.device)
        self._proven: set[str] = set()
        keep_freed_memory()

    def hearing(self, kernel_name: str, patch: Patch, seed: int, to_first: Patch | None = None) -> Evaluation:
        return Evaluation(self.session, self.torch_device, kernel_name, patch, seed, self._proven, to_first)

    def gate(self, kernel_name: str, patch: Patch = Patch(), seed: int | None = None) -> GateReport:  # noqa: B008
        hearing = self.hearing(kernel_name, patch, draw_seed(seed))
        return hearing.admit(everything=not patch.files) or hearing.gate(with_incumbent=False)

    def judge(self, proposal: Proposal, seed: int | None = None) -> Experiment:
        """A win is CANDIDATE here; applying it is the recorder's business."""
        assert proposal.kernel
        # The proposal is frozen by now, so it cannot depend on the seed.
        case = _Case(self, proposal, draw_seed(seed))
        if case.passes_gates():
            case.measure()
        if case.ruling.verdict == "CANDIDATE":
            case.try_finalist()
        return case.experiment()

    def baseline(self, kernel_name: str) -> Experiment:
        proposal = Proposal(kernel=kernel_name, title=f"{kernel_name}: baseline", proposer="qx")
        return self._incumbent_alone(proposal, "baseline").experiment()

    def profile(self, kernel_name: str) -> Experiment:
        case = self._incumbent_alone(
            Proposal(kernel=kernel_name, title=f"{kernel_name}: profile", proposer="qx"), "profile"
        )
        if case.ruling.verdict == "RECORDED":
            report = profile_report(self.session, case.hearing.matches(paired=False), case.evidence["timings"])
            case.ruling, case.evidence["profile"] = replace(case.ruling, explanation=report.conclusion), report
        return case.experiment()

    def overall(self, kernel_name: str, to_first: Patch) -> Experiment:
        """Today's incumbent against the first, measured directly."""
        title = f"{kernel_name}: the first incumbent against today's"
        proposal = Proposal(kernel=kernel_name, title=title, proposer="qx")
        case = _Case(self, proposal, draw_seed(None), to_first)
        if case.passes_gates():
            case.measure()
        ruling = case.ruling
        if "comparison" in case.evidence and ruling.reason != "implausible":
            case.ruling = Outcome("RECORDED", "overall", ruling.explanation)
        return case.experiment().model_copy(update={"incumbent": self.incumbent_hashes(kernel_name)})

    def unmeasured(self, proposal: Proposal, verdict: Verdict, reason: str, explanation: str) -> Experiment:
        is_known = proposal.kernel is not None and proposal.kernel in self.workspace.kernel_names()
        return Experiment.of(
            proposal,
            verdict=verdict,
            reason=reason,
            explanation=explanation,
            device=self.device.name,
            incumbent=self.incumbent_hashes(proposal.kernel) if proposal.kernel and is_known else {},
            environment=self.session.environment(),
            commit=self._head(),
        )

    def incumbent_hashes(self, kernel_name: str) -> dict[str, str]:
        side = Side(self.workspace.kernel(kernel_name).routing(self.device))
        return side.input_hashes(side.routed())

    def _incumbent_alone(self, proposal: Proposal, reason: str) -> "_Case":
        case = _Case(self, proposal, draw_seed(None))
        report = case.hearing.admit(everything=True) or case.hearing.gate(with_incumbent=False)
        if case.note_gates(report):
            case.hearing.trust_winner()
            case.measure(alone=Outcome("RECORDED", reason, "The incumbent passes both gates and was timed alone."))
        elif report.reason != "needs_device":
            raise IncumbentFails(case.hearing.kernel, report)
        return case

    def _head(self) -> str | None:
        head = subprocess.run(
            ["git", "rev-parse", "-q", "--verify", "HEAD"], cwd=self.workspace.root, capture_output=True
        )
        return head.stdout.decode().strip() or None


class _Case:
    """The evidence for one proposal, as it grows."""

    def __init__(self, judge: Judge, proposal: Proposal, seed: int, to_first: Patch | None = None) -> None:
        assert proposal.kernel
        self._judge, self._session, self._proposal, self._started = judge, judge.session, proposal, time.monotonic()
        self._is_overall = to_first is not None
        self.hearing = judge.hearing(proposal.kernel, proposal.patch, seed, to_first)
        incumbent = self.hearing.incumbent
        self.ruling = Outcome("INCONCLUSIVE", "overlap", "")
        self.evidence: dict[str, Any] = {
            "seed": seed,
            "route": incumbent.routing.origin,
            "incumbent": incumbent.input_hashes(incumbent.routed()),
        }
        self._repair: Outcome | None = None

    def passes_gates(self) -> bool:
        goal = self._proposal.goal
        if refusal := self.hearing.admit(everything=goal in ("fixes", "new") or self._is_overall):
            return self.note_gates(refusal)
        try:
            return self.note_gates(self.hearing.gate(with_incumbent=True))
        except IncumbentFails as failure:
            if goal not in ("fixes", "new"):
                raise
            reason = "new" if goal == "new" else "fixes"
            words = (
                f"It passes both gates, which the incumbent does not. No speed is claimed. {failure.report.explanation}"
            )
            self._repair = Outcome("CANDIDATE", reason, words)
            return self.note_gates(self.hearing.gate(with_incumbent=False))

    def note_gates(self, report: GateReport) -> bool:
        self.evidence |= {"gates": report.gates, "gate_results": report.results, "diagnostic": report.diagnostic}
        if report.reason:
            self.ruling = Outcome(_VERDICTS.get(report.reason, "INCONCLUSIVE"), report.reason, report.explanation)
        return report.passed

    def measure(self, alone: Outcome | None = None) -> None:
        try:
            measured = self._timed(alone or self._repair)
        except Misbehaved as error:
            self._fail("oracle", GateResult(status="fail", detail=str(error)), f"In a timed call, {error}.")
        except UnusableClock as error:
            self.ruling = Outcome("INCONCLUSIVE", "implausible", f"No time can be trusted: {error}.")
        except WorkerLost as lost:
            self._session.self_test(" after a kernel hung or crashed")
            self.ruling = Outcome("INCONCLUSIVE", lost.reason, f"While it was timed, {lost}.")
            self.evidence["diagnostic"] = f"{self.ruling.explanation}\n{lost.output[-1500:]}"
        else:
            self.ruling = measured.ruling
            self.evidence |= {"timings": measured.timings} | (
                {"comparison": measured.comparison} if measured.comparison else {}
            )

    def try_finalist(self) -> None:
        sanitized = self.hearing.sanitize()
        self.evidence["gate_results"] = self.evidence["gate_results"] | {"sanitizer": sanitized}
        if sanitized.status == "fail":
            return self._fail("sanitizer", sanitized, f"The device AddressSanitizer reports: {sanitized.detail}.")
        patch = self._proposal.patch
        own_gates = repository_results(self._session, patch)
        self.evidence["gate_results"] |= own_gates
        self.evidence["gates"] |= {name: result.status for name, result in own_gates.items()}
        for name, result in own_gates.items():
            if result.status == "fail":
                return self._fail(name, result, f"The repository's gate {name} fails: {result.detail}")
        self.evidence["waits"] = reasons_to_wait(self._session, patch, own_gates)
        self.evidence["stale_devices"] = stale_devices(self.hearing.kernel, patch, self._session.device)
        self.hearing.trust_winner()

    def experiment(self) -> Experiment:
        ruling, parties = self.ruling, self.hearing.parties
        if parties:
            change = parties[0].change
            variants = [change.after.kernel.contract.variants[setting.variant] for setting, _ in parties[0].gated]
            ran = change.after.input_hashes(parties[0].gated)
            known = {*self.evidence["incumbent"], *self._proposal.patch.paths}
            self.evidence["candidate_inputs"] = {path: sha256 for path, sha256 in ran.items() if path not in known}
            self.evidence["vendor"] = next((variant.vendor for variant in variants if variant.vendor), None)
            self.evidence["binaries"] = {
                "baseline": change.before.binary_hashes(),
                "candidate": change.after.binary_hashes(),
            }
        if ruling.reason == "faster":
            self.evidence["speedup"] = self.evidence["comparison"].ratio
        record = self._judge.unmeasured(self._proposal, ruling.verdict, ruling.reason, ruling.explanation)
        return record.model_copy(update=self.evidence | {"seconds": round(time.monotonic() - self._started, 1)})

    def _timed(self, alone: Outcome | None) -> Measured:
        hearing, patch = self.hearing, self._proposal.patch
        if alone:
            return time_alone(self._session, hearing.matches(paired=False), alone, hearing.rng)
        is_simpler = self._proposal.goal == "simpler" and code_growth(patch) < 0
        matches = hearing.matches(paired=True)
        if not any(match.case.weight for match in matches):
            return Measured(
                Outcome("RECORDED", "no_change", "It changes no priority case here, so nothing was timed."), []
            )
        rules = hearing.kernel.rules
        bar = rules.source_bar if adds_complexity(patch) else rules.knob_bar
        return compare(self._session, matches, rules, bar, hearing.rng, simpler=is_simpler)

    def _fail(self, gate: str, result: GateResult, explanation: str) -> None:
        self.ruling = Outcome("REJECTED", "wrong_result", explanation)
        self.evidence["gate_results"] = self.evidence["gate_results"] | {gate: result}
        self.evidence["gates"] = self.evidence["gates"] | {gate: "fail"}
        self.evidence["diagnostic"] = explanation


def repository_results(session: DeviceSession, patch: Patch) -> dict[str, GateResult]:
    settings = session.workspace.settings
    if settings.is_target(session.device):
        return run_repository_gates(session.workspace, patch, session.progress)
    return {gate.name: GateResult(detail="it runs on a target device only") for gate in settings.gates}


def draw_seed(given: int | None) -> int:
    return secrets.randbits(48) if given is None else given
