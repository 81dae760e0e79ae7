# SPDX-License-Identifier: MIT
"""The two gates: the fp64 oracle and torch parity, on every timed shape and on hidden cases."""

import contextlib
import functools
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import GateResult, GateStatus
from qx.contract.records.reasons import Reason
from qx.device.builds.builder import Entry
from qx.device.builds.cache import Binary
from qx.device.session import DeviceSession
from qx.device.worker import WorkerLost
from qx.judge.gates.calls import Caller, CheckedData, OrderMatters, Variations
from qx.judge.gates.calls import require_pass as require_pass
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.hidden import LONG, HiddenCases
from qx.judge.gates.cases.shapes import Room
from qx.judge.gates.cases.values import FLAVOURS, Style
from qx.judge.gates.contract_tests import affordable_size, refuse_weak_contract
from qx.judge.gates.expected.answers import Answer, answer_to
from qx.judge.gates.expected.comparison import Miss
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.failures import Failure, shrink
from qx.judge.gates.large import UNVECTORIZED, Stretch, element_counts, find_stretch
from qx.judge.gates.placement import Misbehaved, Placement, require_room
from qx.judge.sides import Implementation, Side

GATES = ("oracle", "parity")
ORDER, LARGE = "work_item_order", "large_sizes"


@dataclass(frozen=True)
class GateReport:
    reason: Reason | None = None
    """None where both gates passed."""
    explanation: str = "Both gates pass."
    diagnostic: str = ""
    """For whoever repairs the candidate. It names no hidden case."""
    results: dict[str, GateResult] = field(default_factory=lambda: dict.fromkeys(GATES, GateResult()))
    """The two gates', and how far ORDER and LARGE, which are parts of the oracle's, could be checked."""
    seed: int | None = None
    """With which a failed case comes again."""

    @property
    def passed(self) -> bool:
        return self.reason is None

    @property
    def gates(self) -> dict[str, GateStatus]:
        return {name: self.results[name].status for name in GATES}


@dataclass(eq=False)
class GatedSide:
    """One side's way through the gates."""

    side: Side
    implementations: Sequence[Implementation]
    worst: dict[str, tuple[Miss, Case]] = field(default_factory=dict)
    checked: list[Case] = field(default_factory=list)
    callers: dict[Binary | None, Caller] = field(default_factory=dict)

    @property
    def settings(self) -> dict[Setting, list[Dtype]]:
        return {
            setting: [dtype for other, dtype in self.implementations if other == setting]
            for setting, _ in self.implementations
        }


class GateRunner:
    """Draws and answers each problem once, for every side and setting that it concerns."""

    def __init__(self, session: DeviceSession, reference: Reference, seed: int, long_room: Room = LONG) -> None:
        self._session, self._reference, self._seed, self._long_room = session, reference, seed, long_room
        self._affordable = functools.cache(functools.partial(affordable_size, reference))
        self.timed: dict[str, CheckedData] = {}

    def run(self, sides: Sequence[GatedSide], *, test_contract: bool) -> list[GateReport | None]:
        """Ends at the first failure, so the other sides then have no report."""
        with self._session.hold(alone=False), contextlib.ExitStack() as stack:
            self._session.progress.stage("gates")
            for each in sides:  # the workers start while the cases are planned
                for implementation in each.implementations[:1]:
                    self._caller(each, implementation, stack)
            steps = list(self._plan(sides))
            if test_contract:
                self._test_repeats([check for check, *_ in steps])
            untested = set(self._reference.contract.dtypes if test_contract else ())
            for done, (gated, implementation, check, answer, variations) in enumerate(self._answered(steps)):
                self._session.progress.stage("gates", done, len(steps))
                if variations and check.case.weight and check.case.dtype in untested:
                    untested.remove(check.case.dtype)
                    refuse_weak_contract(answer, random.Random(check.draw))
                caller, entry = self._caller(gated, implementation, stack), gated.side.entry(implementation)
                try:
                    caller.check(entry, check, answer)
                    if variations:
                        self.timed[check.case.label] = caller.follow_changes(entry, variations)
                except (Misbehaved, WorkerLost) as error:
                    answer.require_repeatable()
                    self._note(gated, caller, check, failed=True)
                    report = self._failure(gated, implementation, caller, Failure(check, error))
                    return [report if each is gated else None for each in sides]
                self._note(gated, caller, check, failed=False)
            return [GateReport(results=self._results(each, "pass") | {ORDER: self._order(each)}) for each in sides]

    def run_large(self, gated: GatedSide) -> GateReport:
        """Each setting once, in its narrowest dtype. The report has LARGE alone, unless the contract allows none."""
        contract, results = self._reference.contract, []
        for setting, dtypes in gated.settings.items():
            dtype = min(dtypes, key=lambda each: DTYPES[each].itemsize)
            finder = HiddenCases.of(gated.side, setting, [dtype], self._seed).finder("large")
            stretch = find_stretch(self._reference, finder, gated.side.timed_cases[0], self._session.device)
            if not stretch or isinstance(stretch, str):
                results += [GateResult(detail=stretch, broke_off=True)] if stretch else []
                continue
            self._session.progress.stage("past 2^31 elements")
            entry = gated.side.entry((setting, dtype))
            if error := self._large_error(entry, stretch):
                if excuse := self._large_excuse(entry, stretch, error):
                    results.append(GateResult(detail=excuse, broke_off=True))
                    continue
                failure = Failure(Check(Kind.LARGE, stretch.case, "signed", 0), error)
                failed = {LARGE: GateResult(status="fail", detail=str(error), worst_case=stretch.case.label)}
                return GateReport(
                    Reason.WRONG_RESULT, failure.explanation(failure), failure.diagnostic(), failed, self._seed
                )
            largest = max(element_counts(contract, stretch.case).values())
            results.append(GateResult(status="pass", detail=stretch.case.label, cases=1, largest_tensor=largest))
        return GateReport(results={LARGE: min(results, key=lambda each: each.status == "pass")} if results else {})

    def _large_error(
        self, entry: Entry, stretch: Stretch, variables: Mapping[str, str] = {}
    ) -> Misbehaved | WorkerLost | None:
        answer = stretch.answer
        try:
            with self._session.hold(alone=False), self._session.start([entry], variables) as worker:
                placement = Placement(self._session.ready(worker, timed=False), self._reference, answer.problem)
                placement.stretch(entry, stretch.case, stretch.gaps)
                require_pass(answer.against_oracle(placement.outputs(answer.problem)), "the fp64 oracle")
        except (Misbehaved, WorkerLost) as error:
            return error
        return None

    def _large_excuse(self, entry: Entry, stretch: Stretch, error: Misbehaved | WorkerLost) -> str | None:
        """Why the source is not to blame. That is no pass, so a win waits."""
        if isinstance(error, WorkerLost) and error.reason == Reason.TIMEOUT:
            return str(error)
        if self._session.device.traits.is_host and not self._large_error(entry, stretch, UNVECTORIZED):
            return (
                f"at {stretch.case.label} it is right only with the CPU driver's vectorizer off, which is known to "
                "wrap 64-bit offsets. Do not use it at such sizes on this CPU"
            )
        return None

    def _plan(self, sides: Sequence[GatedSide]) -> Iterator[tuple[Check, GatedSide, Implementation]]:
        contract, timed = self._reference.contract, sides[-1].side.timed_cases
        for case in timed:
            require_room(self._reference.kernel, case, self._session.device)
        mirrored = set()
        for gated in sides:
            for setting, dtypes in gated.settings.items():
                hidden = HiddenCases.of(gated.side, setting, dtypes, self._seed)
                mirrored.add(hidden.main_dtype)
                for check in hidden.all(self._affordable, self._long_room):
                    yield check, gated, (setting, check.case.dtype)
        first_input = contract.arguments[contract.named("in", "in-out")[0]]
        for case in timed:
            rows = math.prod(first_input.sizes(case)[:-1])
            styles: Sequence[Style] = ("signed", "by_row") if rows >= 2 * len(FLAVOURS) else FLAVOURS
            for style in styles:
                draw = random.Random(f"{self._seed} {case.label} {style}").getrandbits(63)
                check = Check(Kind.TIMED, case, style, draw, is_mirrored=style == "signed" and case.dtype in mirrored)
                for gated in sides:
                    if gated.side.serving(case) in gated.implementations:
                        yield check, gated, gated.side.serving(case)

    def _answered(
        self, steps: Sequence[tuple[Check, GatedSide, Implementation]]
    ) -> Iterator[tuple[GatedSide, Implementation, Check, Answer, Variations | None]]:
        """An answer is kept for as long as a later step needs it."""
        uses, kept = Counter(check for check, *_ in steps), {}
        for check, gated, implementation in steps:
            if check not in kept:
                answer = answer_to(self._reference, check)
                is_varied = answer and check.kind == Kind.TIMED and check.style == "signed"
                rng = random.Random(check.draw + 1)
                kept[check] = answer, Variations(self._reference, answer.problem, rng) if answer and is_varied else None
            uses[check] -= 1
            answer, variations = kept[check] if uses[check] else kept.pop(check)
            if answer:
                yield gated, implementation, check, answer, variations

    def _test_repeats(self, checks: Sequence[Check]) -> None:
        """On enough elements that two random results cannot agree by chance."""
        whole = next((check for check in checks if check.kind in (Kind.TILES, Kind.TIMED)), None)
        if whole and (answer := answer_to(self._reference, whole)):
            answer.require_repeatable()

    def _caller(self, gated: GatedSide, implementation: Implementation, stack: contextlib.ExitStack) -> Caller:
        """Kernels of one name replace each other in a process, so a library with global names has its own workers."""

        def process(entry: Entry) -> Binary | None:
            return entry.library if entry.global_names else None

        own = process(gated.side.entry(implementation))
        if own not in gated.callers:
            entries = [entry for entry in map(gated.side.entry, gated.implementations) if process(entry) == own]
            gated.callers[own] = stack.enter_context(Caller(self._session, self._reference, entries))
        return gated.callers[own]

    def _note(self, gated: GatedSide, caller: Caller, check: Check, *, failed: bool) -> None:
        gated.checked.append(check.case)
        for gate, miss in caller.misses.items() if failed or not check.is_harsh else ():
            if gate not in gated.worst or miss.severity > gated.worst[gate][0].severity:
                gated.worst[gate] = miss, check.case

    def _failure(
        self, gated: GatedSide, implementation: Implementation, caller: Caller, failure: Failure
    ) -> GateReport:
        def run(check: Check) -> None:
            if answer := answer_to(self._reference, check):
                caller.check(gated.side.entry(implementation), check, answer)

        setting, dtype = implementation
        smallest = shrink(failure, HiddenCases.of(gated.side, setting, [dtype], self._seed).finder("shrink"), run)
        results, error = self._results(gated, "not_run"), failure.error
        if isinstance(error, Misbehaved) and (results["parity"].status != "fail" or results["oracle"].status == "fail"):
            results["oracle"] = results["oracle"].replace(status="fail", detail=str(error))
        if isinstance(error, OrderMatters):
            results[ORDER] = GateResult(status="fail", detail=str(error.__cause__))
        reason = error.reason if isinstance(error, WorkerLost) else Reason.WRONG_RESULT
        return GateReport(reason, failure.explanation(smallest), failure.diagnostic(), results, self._seed)

    def _results(self, gated: GatedSide, unless_failed: GateStatus) -> dict[str, GateResult]:
        reference, contract = self._reference, self._reference.contract
        places = {"oracle": f"fp64 on {reference.oracle_device.type}", "parity": f"torch.{reference.torch_device.type}"}
        sizes = [name for name, dimension in contract.dims.items() if not dimension.values]
        results = dict.fromkeys(GATES, GateResult())
        for gate, (miss, case) in gated.worst.items():
            results[gate] = GateResult(
                status=unless_failed if miss.passes else "fail",
                detail=places[gate],
                cases=len(gated.checked),
                worst_case=case.label,
                worst_error=miss.error if math.isfinite(miss.error) else None,
                tolerance=miss.tolerance if math.isfinite(miss.tolerance) else None,
                largest_sizes={name: max(each.shape[name] for each in gated.checked) for name in sizes},
                largest_tensor=max(max(element_counts(contract, each).values()) for each in set(gated.checked)),
            )
        return results

    def _order(self, gated: GatedSide) -> GateResult:
        if loss := next((caller.mirror_loss for caller in gated.callers.values() if caller.mirror_loss), None):
            return GateResult(detail=f"in the opposite order {loss}", broke_off=True)
        reports = [report for caller in gated.callers.values() if (report := caller.mirrored())]
        if not reports:
            return GateResult(detail="this device chooses the order itself")
        if refusal := next((report.refusal for report in reports if report.refusal), None):
            return GateResult(detail=f"a kernel kept its order, since {refusal}")
        if not all(report.modules for report in reports):
            return GateResult(detail="this toolchain hands the driver no SPIR-V whose ids could be mirrored")
        cases = sum(caller.mirrored_cases for caller in gated.callers.values())
        return GateResult(status="pass", detail="work-items and work-groups in the opposite order", cases=cases)
