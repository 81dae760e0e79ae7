# SPDX-License-Identifier: MIT
"""The evidence for one proposal, as it grows: gates, timings, a finalist's further checks, and the verdict so far."""

import time

from qx.contract.records.experiment import CaseTiming, Comparison, Experiment, GateResult, Outcome, Proposal, Verdict
from qx.contract.records.reasons import Reason
from qx.device.session import DeviceSession
from qx.device.worker import WorkerLost
from qx.judge.evaluation import Evaluation, IncumbentFails
from qx.judge.gates.large import is_timed_large
from qx.judge.gates.placement import Misbehaved
from qx.judge.gates.repository_gates import run_repository_gates
from qx.judge.gates.runner import LARGE, ORDER, GateReport
from qx.judge.scope import adds_complexity, code_growth
from qx.judge.timing.comparison import Measured, compare, time_alone
from qx.judge.timing.rounds import UnusableClock
from qx.judge.torch_incumbent import as_first_variant

_VERDICTS: dict[Reason, Verdict] = {
    Reason.WRONG_RESULT: "REJECTED",
    Reason.FORBIDDEN: "REJECTED",
    Reason.NEEDS_DEVICE: "DEFERRED",
}


class Judgement:
    def __init__(self, session: DeviceSession, proposal: Proposal, evaluation: Evaluation) -> None:
        self.proposal, self.evaluation = proposal, evaluation
        self.outcome = Outcome("INCONCLUSIVE", Reason.OVERLAP, "")
        self.timings: list[CaseTiming] = []
        self.comparison: Comparison | None = None
        self._session, self._started = session, time.monotonic()
        self._incumbent = evaluation.incumbent.input_hashes(evaluation.incumbent.routed())
        self._gates: dict[str, GateResult] = {}
        self._diagnostic = ""
        self._also_built: list[str] = []
        self._failed_a_case = False
        self._repair: Outcome | None = None

    def build_and_gate(self, *, everything: bool = False) -> bool:
        replaces_incumbent = self.proposal.goal in ("fixes", "new")
        if refusal := self.evaluation.admit(everything=everything or replaces_incumbent):
            return self.note_gates(refusal)
        try:
            return self.note_gates(self.evaluation.gate(with_incumbent=True))
        except IncumbentFails as failure:
            if not replaces_incumbent:
                raise
            words = "It passes both gates, which the incumbent does not. No speed is claimed."
            self._repair = Outcome("CANDIDATE", Reason(self.proposal.goal), f"{words} {failure.report.explanation}")
            return self.note_gates(self.evaluation.gate(with_incumbent=False))

    def note_gates(self, report: GateReport) -> bool:
        self._gates, self._diagnostic = dict(report.results), report.diagnostic
        self._failed_a_case = report.seed is not None
        if report.reason:
            self.outcome = Outcome(_VERDICTS.get(report.reason, "INCONCLUSIVE"), report.reason, report.explanation)
        return report.passed

    def time(self, alone: Outcome | None = None) -> None:
        """Against the incumbent; or with `alone` by itself, which then is the outcome of a sound run."""
        try:
            measured = self._measure(alone or self._repair)
        except Misbehaved as error:
            self._fail("oracle", GateResult(status="fail", detail=str(error)), f"In a timed call, {error}.")
        except UnusableClock as error:
            self.outcome = Outcome("INCONCLUSIVE", Reason.IMPLAUSIBLE, f"No time can be trusted: {error}.")
        except WorkerLost as lost:
            self._session.self_test(" after a kernel hung or crashed")
            self.outcome = Outcome("INCONCLUSIVE", lost.reason, f"While it was timed, {lost}.")
            self._diagnostic = f"{self.outcome.explanation}\n{lost.output[-1500:]}"
        else:
            self.outcome, self.timings, self.comparison = measured.outcome, measured.timings, measured.comparison

    def check_finalist(self) -> None:
        """The checks that are too slow for every candidate."""
        self._also_built, broken = self.evaluation.build_elsewhere()
        if broken:
            self.outcome = Outcome("INCONCLUSIVE", Reason.BUILD_FAILED, broken.explanation)
            self._diagnostic = broken.diagnostic
            return None
        large = [each for each in self.evaluation.affected if is_timed_large(each.reference.contract)]
        if not self.note_gates(self.evaluation.gate_large(GateReport(results=self._gates), large)):
            return None
        sanitized = self._gates["sanitizer"] = self.evaluation.sanitize()
        if sanitized.status == "fail":
            return self._fail("sanitizer", sanitized, f"The device AddressSanitizer reports: {sanitized.detail}.")
        results = self._repository_gates()
        self._gates |= results
        for name, result in results.items():
            if result.status == "fail":
                return self._fail(name, result, f"The repository's gate {name} fails: {result.detail}")
        self.evaluation.trust_winner()

    def entered_in(self, record: Experiment) -> Experiment:
        # Not every device can make these checks, so they count among the gates only where they fail.
        optional = ("sanitizer", ORDER, LARGE)
        counted = {name: gate for name, gate in self._gates.items() if name not in optional or gate.status == "fail"}
        replay = f" Replay it with `qx gate {record.kernel} --experiment {record.id}`." * self._failed_a_case
        record = record.replace(
            explanation=record.explanation + replay,
            seed=self.evaluation.seed,
            route=self.evaluation.incumbent.routing.origin,
            incumbent=self._incumbent,
            gates={name: gate.status for name, gate in counted.items()},
            gate_results=self._gates,
            diagnostic=self._diagnostic,
            also_built=self._also_built,
            timings=self.timings,
            comparison=self.comparison,
            speedup=self.comparison.ratio if self.comparison and self.outcome.reason == Reason.FASTER else None,
            seconds=round(time.monotonic() - self._started, 1),
        )
        return self._with_what_ran(record) if self.evaluation.affected else record

    def _with_what_ran(self, record: Experiment) -> Experiment:
        own = self.evaluation.affected[0]
        before, after = own.change.before, own.change.after
        variants = [after.kernel.contract.variants[setting.variant] for setting, _ in own.gated]
        known = {*self._incumbent, *self.proposal.patch.paths}
        return record.replace(
            candidate_inputs={path: sha for path, sha in after.input_hashes(own.gated).items() if path not in known},
            vendor=next((variant.vendor for variant in variants if variant.vendor), None),
            binaries={"baseline": before.binary_hashes(), "candidate": after.binary_hashes()},
        )

    def _measure(self, alone: Outcome | None) -> Measured:
        evaluation, patch = self.evaluation, self.proposal.patch
        if alone:
            return time_alone(self._session, evaluation.timed_cases(paired=False), alone, evaluation.rng)
        cases = evaluation.timed_cases(paired=True)
        if not any(timed.case.weight for timed in cases):
            explanation = "It changes no priority case here, so nothing was timed."
            return Measured(Outcome("RECORDED", Reason.NO_CHANGE, explanation), [])
        rules = evaluation.kernel.rules
        bar = rules.source_bar if adds_complexity(patch) else rules.knob_bar
        is_simpler = self.proposal.goal == "simpler" and code_growth(patch) < 0
        measured = compare(self._session, cases, rules, bar, evaluation.rng, simpler=is_simpler)
        return as_first_variant(measured) if patch.files and not evaluation.kernel.contract.variants else measured

    def _repository_gates(self) -> dict[str, GateResult]:
        workspace = self._session.workspace
        if workspace.settings.is_target(self._session.device):
            return run_repository_gates(workspace, self.proposal.patch, self._session.progress)
        return {gate.name: GateResult(detail="it runs on a target device only") for gate in workspace.settings.gates}

    def _fail(self, gate: str, result: GateResult, explanation: str) -> None:
        self.outcome = Outcome("REJECTED", Reason.WRONG_RESULT, explanation)
        self._gates[gate], self._diagnostic = result, explanation
