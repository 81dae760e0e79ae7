# SPDX-License-Identifier: MIT
"""The two gates: the fp64 oracle and torch parity, on every timed shape and on hidden ones."""

import contextlib
import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from qx.contract.experiment import GateResult, GateStatus
from qx.contract.kernel import Case
from qx.contract.reasons import Reason
from qx.contract.routes import Setting
from qx.device.builds.builder import Entry
from qx.device.session import DeviceSession
from qx.device.worker import Worker, WorkerLost
from qx.judge.gates.answers import Answer, Miss, fair_answer, refuse_weak_contract
from qx.judge.gates.hidden import Hidden, hidden_cases
from qx.judge.gates.placement import OTHER_POISON, Misbehaved, Placement, require_room, same_bits
from qx.judge.gates.problems import FLAVOURS, Problem, Style, draw_rotations, nudge
from qx.judge.gates.reference import Reference
from qx.judge.sides import Implementation, Side

GATES = ("oracle", "parity")


@dataclass(frozen=True)
class GateReport:
    reason: Reason | None = None
    """None where both gates passed."""
    explanation: str = "Both gates pass."
    diagnostic: str = ""
    """For whoever repairs the candidate. It names no hidden case."""
    results: dict[str, GateResult] = field(default_factory=lambda: dict.fromkeys(GATES, GateResult()))

    @property
    def passed(self) -> bool:
        return self.reason is None

    @property
    def gates(self) -> dict[str, GateStatus]:
        return {name: self.results[name].status for name in GATES}


@dataclass(frozen=True)
class CheckedData:
    """A timed case's data, which the gates have checked, and the tolerance that they found for it."""

    problem: Problem
    tolerance: float


@dataclass
class GatedSide:
    """One side's way through the gates."""

    side: Side
    implementations: Sequence[Implementation]
    worst: dict[str, tuple[Miss, Case]] = field(default_factory=dict)
    cases: int = 0
    failure: GateReport | None = None


class GateRunner:
    """Draws each problem once, for every side that it concerns."""

    def __init__(self, session: DeviceSession, reference: Reference, rng: random.Random) -> None:
        self._session, self._reference, self._rng = session, reference, rng
        self.timed: dict[str, CheckedData] = {}

    def run(self, candidates: Sequence[GatedSide], *, test_contract: bool) -> list[GateReport | None]:
        """Ends at the first failure, so the other sides then have no report."""
        checks = list(self._plan(candidates))
        untested = set(self._reference.contract.dtypes if test_contract else ())
        with self._session.hold(alone=False), contextlib.ExitStack() as stack:
            entries = [map(candidate.side.entry, candidate.implementations) for candidate in candidates]
            workers = {
                id(each): stack.enter_context(self._session.start(own))
                for each, own in zip(candidates, entries, strict=True)
            }
            greeted: set[int] = set()
            for done, (check, is_timed, served) in enumerate(checks):
                self._session.progress.stage("gates", done, len(checks))
                answer = fair_answer(self._reference, check.case, check.style, self._rng)
                if check.case.weight and check.style == "signed" and check.case.dtype in untested:
                    untested.remove(check.case.dtype)
                    refuse_weak_contract(answer, self._rng)
                for candidate, entry in served:
                    try:
                        if id(candidate) not in greeted:
                            greeted.add(id(candidate))
                            self._session.ready(workers[id(candidate)], timed=False)
                        self._check_case(candidate, workers[id(candidate)], entry, check, answer, is_timed)
                    except (Misbehaved, WorkerLost) as error:
                        candidate.failure = self._failure(candidate, error, check, is_timed)
                        return [each.failure for each in candidates]
        return [GateReport(results=self._results(candidate, finished=True)) for candidate in candidates]

    def _plan(self, candidates: Sequence[GatedSide]) -> Iterator[tuple[Hidden, bool, list[tuple[GatedSide, Entry]]]]:
        """Small cases come first, since most wrong kernels fail there at once."""
        timed = candidates[-1].side.timed_cases
        for case in timed:
            require_room(self._reference.kernel, case, self._session.device)
        for candidate in candidates:
            for implementation in candidate.implementations:
                for check in hidden_for(candidate.side, implementation, self._rng):
                    yield check, False, [(candidate, candidate.side.entry(implementation))]
        first_input = self._reference.contract.arguments[self._reference.contract.named("in", "in-out")[0]]
        for case in timed:
            served = [
                (each, each.side.entry(each.side.serving(case)))
                for each in candidates
                if each.side.serving(case) in each.implementations
            ]
            rows = math.prod(first_input.sizes(case)[:-1])
            styles: Sequence[Style] = ("signed", "by_row") if rows >= 2 * len(FLAVOURS) else FLAVOURS
            for style in styles if served else ():
                yield Hidden(case, style), True, served

    def _check_case(
        self, candidate: GatedSide, worker: Worker, entry: Entry, check: Hidden, answer: Answer, is_timed: bool
    ) -> None:
        problem = answer.problem
        placement = Placement(worker, self._reference, problem, check.misaligned)
        placement.call(entry)
        outputs = placement.outputs(problem)
        misses = {"oracle": answer.against_oracle(outputs), "parity": answer.against_torch(outputs)}
        candidate.cases += 1
        for gate, miss in misses.items():
            if gate not in candidate.worst or miss.severity > candidate.worst[gate][0].severity:
                candidate.worst[gate] = miss, check.case
        for gate, miss in misses.items():
            require_pass(miss, "the fp64 oracle" if gate == "oracle" else "torch")

        # An integer output may equal one poison by chance, but not both.
        placement.call(entry, poison=OTHER_POISON)
        again = placement.outputs(None)
        if not same_bits(outputs, again):
            require_pass(answer.against_oracle(again), "the fp64 oracle on a second call")
            if self._reference.contract.deterministic:
                raise Misbehaved("two calls on the same data differ, and the contract asks for the same bits")

        if is_timed and check.style == "signed":
            self.timed[check.case.label] = CheckedData(problem, misses["oracle"].tolerance)
            rotations = draw_rotations(self._reference, problem, self._rng)
            placement.call(entry, rotations)
            verify_later(placement, self._reference, self.timed[check.case.label], rotations)()
            # A cache keyed on a sample of the input misses one element, and zeros do not look like poison.
            nudged = nudge(self._reference, problem.rotated(rotations), self._rng)
            placement = Placement(worker, self._reference, nudged)
            placement.call(entry, poison=0)
            verify_later(placement, self._reference, CheckedData(nudged, misses["oracle"].tolerance), {})()

    def _failure(
        self, candidate: GatedSide, error: Misbehaved | WorkerLost, check: Hidden, is_timed: bool
    ) -> GateReport:
        where = f"{check.case.label} with {check.style.replace('_', '-')} inputs"
        where += f", {' and '.join(sorted(check.misaligned))} misaligned" if check.misaligned else ""
        told = (
            where
            if is_timed
            else f"a hidden {check.case.dtype} case (an odd shape, extreme values or misaligned pointers)"
        )
        results = self._results(candidate, finished=False)
        if isinstance(error, WorkerLost):
            return GateReport(
                error.reason, f"At {where}, {error}.", f"At {told}, {error}.\n{error.output[-1500:]}", results
            )
        if results["parity"].status != "fail" or results["oracle"].status == "fail":
            results["oracle"] = results["oracle"].replace(status="fail", detail=str(error))
        return GateReport(Reason.WRONG_RESULT, f"At {where}, {error}.", f"At {told}, {error}.", results)

    def _results(self, candidate: GatedSide, finished: bool) -> dict[str, GateResult]:
        reference = self._reference
        places = {"oracle": f"fp64 on {reference.oracle_device.type}", "parity": f"torch.{reference.torch_device.type}"}
        results = dict.fromkeys(GATES, GateResult())
        for gate, (miss, case) in candidate.worst.items():
            results[gate] = GateResult(
                status="fail" if not miss.passes else "pass" if finished else "not_run",
                detail=places[gate],
                cases=candidate.cases,
                worst_case=case.label,
                worst_error=miss.error if math.isfinite(miss.error) else None,
                tolerance=miss.tolerance,
            )
        return results


def hidden_for(side: Side, implementation: Implementation, rng: random.Random) -> list[Hidden]:
    """Wherever its constraints allow, not only where it is routed: another route may send it any such shape."""
    setting, dtype = implementation
    kernel = side.kernel
    allowed = functools.partial(kernel.permits, setting, device=side.routing.device)
    is_default = setting == kernel.complete(Setting(variant=kernel.contract.default))
    knobs = list(setting.knobs.values())
    return hidden_cases(
        kernel.contract, dtype, knobs, side.timed_cases, (lambda _: True) if is_default else allowed, rng
    )


def require_pass(miss: Miss, judge: str) -> None:
    if not math.isfinite(miss.error):
        raise Misbehaved(f"`{miss.name}` has elements that are NaN, infinite or never written")
    if not miss.passes:
        raise Misbehaved(
            f"`{miss.name}` is off from {judge} by {miss.error:.2g}, where {miss.tolerance:.2g} is allowed"
        )


def verify_later(
    placement: Placement, reference: Reference, timed: CheckedData, rotations: dict[str, int]
) -> Callable[[], None]:
    """Takes the last call's outputs now, and returns their check, which is too heavy to run between timed calls."""
    given = timed.problem.rotated(rotations)
    outputs = placement.outputs(given)

    def check() -> None:
        answer = Answer(reference, given)
        if answer.fits_its_type:
            require_pass(answer.against_oracle(outputs, timed.tolerance), "the fp64 oracle once the inputs change")

    return check
