# SPDX-License-Identifier: MIT
"""One patch's way through scope, build and gates, up to the cases that are ready to be timed."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import digest
from qx.contract.kernels.formula import FormulaError
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import GateResult
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.device.builds.builder import BuildFailure
from qx.device.builds.compiler import check_flags
from qx.device.builds.units import make_unit
from qx.device.session import DeviceSession
from qx.judge.elsewhere import reached_elsewhere
from qx.judge.gates.calls import CheckedData
from qx.judge.gates.cases.hidden import LONG, LONGEST
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.runner import LARGE, GatedSide, GateReport, GateRunner
from qx.judge.gates.sanitizer import sanitize
from qx.judge.scope import kernels_sharing, out_of_scope
from qx.judge.sides import Change, Implementation, Side
from qx.judge.timing.rounds import TimedCase, TimedSide
from qx.judge.torch_incumbent import gate_torch

_BUILD_FAILURES: dict[Reason, str] = {
    Reason.NEEDS_DEVICE: "It cannot be built here:",
    Reason.BUILD_FAILED: "It does not compile.",
    Reason.TIMEOUT: "The compiler ran past its limit and was killed.",
}


class IncumbentFails(NeedsPerson):
    def __init__(self, kernel: Kernel, report: GateReport) -> None:
        detail = f"\n{report.diagnostic}\n" if report.reason == Reason.BUILD_FAILED else " "
        seed = "" if report.seed is None else f" --seed {report.seed}"
        found = "found a bug in your code: " * (report.reason in (Reason.WRONG_RESULT, Reason.CRASH))
        super().__init__(
            f"{found}the incumbent of {kernel.name} fails its gates, so no speed can be judged against it. "
            f"{report.explanation}{detail}Mend it and check with `qx gate {kernel.name}{seed}`, "
            f"or judge a repair with `qx try {kernel.name} --goal fixes`."
        )
        self.report = report


@dataclass
class AffectedKernel:
    """A kernel that the patch affects."""

    change: Change
    reference: Reference
    gated: list[Implementation]
    cases: list[Case]
    timed: dict[str, CheckedData] = field(default_factory=dict)


class Evaluation:
    def __init__(
        self,
        session: DeviceSession,
        torch_device: torch.device,
        name: str,
        patch: Patch,
        seed: int,
        proven: set[str],
        to_first: Patch | None,
    ) -> None:
        """`proven` holds what has passed earlier in this session: contracts' self-tests and incumbents.

        With `to_first`, the baseline is the workspace with that patch, and the candidate the workspace as it is.
        """
        self._session, self._torch_device, self._patch, self._proven = session, torch_device, patch, proven
        self.seed, self.rng = seed, random.Random(seed)
        self.kernel = session.workspace.patched(to_first or Patch()).kernel(name)
        self.incumbent = Side(self.kernel.routing(session.device))
        self.affected: list[AffectedKernel] = []
        check_flags(self.kernel.contract.build.flags, self.kernel.contract_path)
        if not self.kernel.contract.priority_cases(session.device.device_class):
            raise BadInput(
                f"{self.kernel.contract_path}: no priority shape is for {session.device.device_class}. Add one."
            )

    def admit(self, *, everything: bool) -> GateReport | None:
        """Why the patch cannot be tried at all. `everything` takes up what it leaves unchanged too."""
        if violation := out_of_scope(self.kernel, self._patch, self._session.device):
            return _forbidden(violation)
        patched, device = self._session.workspace.patched(self._patch), self._session.device
        if not self.incumbent.dtypes:
            lacks = f"The contract has f64 arguments, and {device.name} has no fp64."
            return GateReport(Reason.NEEDS_DEVICE, lacks, lacks)
        others = kernels_sharing(self._session.workspace, self.kernel.name, self._patch)
        for kernel in (self.kernel, *(each for each in others if Side(each.routing(device)).dtypes)):
            before = self.incumbent if kernel is self.kernel else Side(kernel.routing(device))
            try:
                change = Change(before, Side(patched.kernel(kernel.name).routing(device)))
                gated, cases = change.to_gate(), change.changed_cases()
            except (BadInput, FormulaError) as error:
                return GateReport(
                    Reason.BUILD_FAILED, "It leaves the kernel's files at odds with each other.", str(error)
                )
            if kernel is self.kernel:
                for name, needs in change.lacking().items():
                    if name == kernel.contract.default or not cases:
                        lacks = (
                            f"The variant {name} needs {', '.join(needs)}; {device.name} is at the tier {device.tier}."
                        )
                        return GateReport(Reason.NEEDS_DEVICE, lacks, lacks)
                if everything or not gated:
                    gated = list(dict.fromkeys([*gated, *change.after.routed()]))
                cases = change.after.timed_cases if everything else cases
            reference = Reference(change.after.kernel, self._torch_device, self._session.progress)
            self.affected.append(AffectedKernel(change, reference, gated, cases))
        return None

    def gate(self, *, with_incumbent: bool, large: bool = False) -> GateReport:
        """The first kernel's report, or the first failure of any. Raises IncumbentFails."""
        self._build(with_incumbent)
        reports = []
        for affected in self.affected:
            reports.append(self._run_gates(affected, with_incumbent, large))
            if not reports[-1].passed:
                return reports[-1]
        return self.gate_large(reports[0], self.affected) if large else reports[0]

    def gate_large(self, report: GateReport, kernels: Sequence[AffectedKernel]) -> GateReport:
        """`report`, with the check past 2^31 elements."""
        for affected in kernels:
            runner = GateRunner(self._session, affected.reference, self.seed)
            large = runner.run_large(GatedSide(affected.change.after, affected.gated))
            if not large.passed:
                self._session.self_test(" after a kernel failed at a large size")
                oracle = report.results["oracle"].replace(status="fail", detail=large.results[LARGE].detail)
                return replace(large, results=report.results | large.results | {"oracle": oracle})
            if LARGE not in report.results or report.results[LARGE].status == "pass":
                report = replace(report, results=report.results | large.results)
        return report

    def timed_cases(self, *, paired: bool) -> list[TimedCase]:
        """Other kernels' cases are guards here: they must only not get worse."""
        timed_cases = []
        for affected in self.affected if paired else self.affected[:1]:
            sides = [affected.change.before, affected.change.after] if paired else [affected.change.after]
            is_own = affected is self.affected[0]
            prefix = "" if is_own else f"{affected.reference.kernel.name}: "
            for case in affected.cases:
                timed_sides = [
                    TimedSide(prefix + side.serving(case)[0].label, side.entry(side.serving(case))) for side in sides
                ]
                counted = case if is_own else Case(dtype=case.dtype, shape=case.shape)
                timed_cases.append(TimedCase(affected.reference, counted, affected.timed[case.label], timed_sides))
        return timed_cases

    def sanitize(self) -> GateResult:
        results = [
            sanitize(self._session, affected.reference, affected.change.after, affected.gated, self.rng)
            for affected in self.affected
            if affected.gated
        ]
        return max(results, key=lambda result: (result.status == "fail", result.broke_off))

    def build_elsewhere(self) -> tuple[list[str], GateReport | None]:
        """The labels of the other devices' settings that compile, and the failure of one that did before the patch."""
        workspace, builder, progress = self._session.workspace, self._session.builder, self._session.progress
        reached = reached_elsewhere(workspace, self.kernel.name, self._patch, self._session.device)
        units = {label: make_unit(*each) for label, each in reached.items()}
        built = builder.build(units.values(), progress=progress)
        failures = {label: each for label, unit in units.items() if isinstance(each := built[unit], BuildFailure)}
        compiled = [label for label in units if label not in failures]
        for label, failure in failures.items():
            kernel, setting, dtype = reached[label]
            before = workspace.kernel(kernel.name)
            if failure.reason == Reason.BUILD_FAILED and setting.variant in before.contract.variants:
                unit = make_unit(before, setting, dtype)
                if not isinstance(builder.build([unit], progress=progress)[unit], BuildFailure):
                    explanation = f"With it {label}, which other devices run, no longer compiles."
                    return compiled, GateReport(failure.reason, explanation, f"{explanation}\n{failure.diagnostic}")
        return compiled, None

    def trust_winner(self) -> None:
        """It has just passed the gates, so as the next incumbent it need not pass them again."""
        for affected in self.affected:
            self._proven.update(_proof(affected.change.after, each) for each in affected.gated)

    def _baseline(self, affected: AffectedKernel) -> list[Implementation]:
        before = affected.change.before
        return list(dict.fromkeys(map(before.serving, affected.cases))) if before.kernel.contract.variants else []

    def _build(self, with_incumbent: bool) -> None:
        wanted = [(affected.change.before, self._baseline(affected)) for affected in self.affected if with_incumbent]
        wanted += [(affected.change.after, affected.gated) for affected in self.affected]
        groups = [[side.unit(each) for each in implementations] for side, implementations in wanted]
        built = self._session.builder.build(*groups, progress=self._session.progress)
        for (side, _), units in zip(wanted, groups, strict=True):
            side.built.update({unit: built[unit] for unit in units})

    def _run_gates(self, affected: AffectedKernel, with_incumbent: bool, large: bool) -> GateReport:
        before, after = affected.change.before, affected.change.after
        if not after.kernel.contract.variants:
            of_torch, affected.timed = gate_torch(affected.reference, after.timed_cases, self.rng)
            return of_torch
        if with_incumbent and (failure := _build_failure(before)):
            raise IncumbentFails(before.kernel, failure)
        if failure := _build_failure(after):
            return failure
        unproven = [
            each for each in self._baseline(affected) if with_incumbent and _proof(before, each) not in self._proven
        ]
        candidates = [GatedSide(before, unproven)] * bool(unproven) + [GatedSide(after, affected.gated)]
        runner = GateRunner(self._session, affected.reference, self.seed, LONGEST if large else LONG)
        rules = _rules_digest(after.kernel)
        *incumbent, report = runner.run(candidates, test_contract=rules not in self._proven)
        failed = next((each for each in (*incumbent, report) if each and not each.passed), None)
        if failed and failed.reason in (Reason.CRASH, Reason.TIMEOUT):
            self._session.self_test(" after a kernel hung or crashed")
        if failed and failed is not report:
            raise IncumbentFails(before.kernel, failed)
        assert report
        if report.passed:
            self._proven.update([rules, *(_proof(before, each) for each in unproven)])
            affected.timed = runner.timed
        return report


def _forbidden(violation: str) -> GateReport:
    return GateReport(Reason.FORBIDDEN, f"Against the rules: {violation}.", f"Against the rules: {violation}.")


def _build_failure(side: Side) -> GateReport | None:
    for built in side.built.values():
        if isinstance(built, BuildFailure):
            if built.reason == Reason.FORBIDDEN:
                return _forbidden(built.diagnostic)
            cause = f" {built.diagnostic.rstrip('.')}." * (built.reason == Reason.NEEDS_DEVICE)
            return GateReport(built.reason, _BUILD_FAILURES[built.reason] + cause, built.diagnostic)
    return None


def _rules_digest(kernel: Kernel) -> str:
    return digest(
        f"{kernel.contract.model_dump_json(exclude={'variants'})}{kernel.workspace.read(kernel.reference_path)}"
    )


def _proof(side: Side, implementation: Implementation) -> str:
    return f"{_rules_digest(side.kernel)} {side.unit(implementation).symbol}"
