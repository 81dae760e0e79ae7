# SPDX-License-Identifier: MIT
"""A finalist's run under the device AddressSanitizer, which sees the stray reads and far writes that bands miss."""

import random
import re
from collections.abc import Sequence

from qx.contract.experiment import GateResult
from qx.contract.kernel import Case, Contract
from qx.device.builds.builder import BuildFailure
from qx.device.session import DeviceSession
from qx.device.worker import WorkerLost
from qx.judge.gates.hidden import Hidden
from qx.judge.gates.placement import Placement
from qx.judge.gates.problems import draw_problem
from qx.judge.gates.reference import Reference
from qx.judge.gates.runner import hidden_for
from qx.judge.scope import has_sanitizer
from qx.judge.sides import Implementation, Side

# Instrumented code is tens of times slower, so it gets small cases only.
MOST_ELEMENTS, MOST_FLOPS = 1 << 16, 1 << 18
_REPORT = re.compile(r"ERROR: DeviceSanitizer: (.*(?:\n.*){0,2})")


def sanitize(
    session: DeviceSession,
    reference: Reference,
    side: Side,
    implementations: Sequence[Implementation],
    rng: random.Random,
) -> GateResult:
    if not has_sanitizer(session.device):
        return GateResult(detail="this device has no AddressSanitizer")
    checked = Side(side.routing)
    checked.built = session.builder.sanitizing().build(map(checked.unit, implementations), progress=session.progress)
    if any(isinstance(built, BuildFailure) for built in checked.built.values()):
        return GateResult(detail="it does not build with the AddressSanitizer")
    checks = [(check, each) for each in implementations for check in hidden_for(side, each, rng)]
    timed = side.timed_cases
    by_shape = {
        tuple(case.shape.values()): case
        for case in rng.sample(timed, len(timed))
        if side.serving(case) in implementations
    }
    checks += [(Hidden(case, "signed"), side.serving(case)) for case in by_shape.values()]
    checks = [(check, each) for check, each in checks if _is_small(reference.contract, check.case)]
    with session.hold(alone=False), session.start(map(checked.entry, implementations)) as worker:
        try:
            session.ready(worker, timed=False)
            for done, (check, implementation) in enumerate(checks):
                session.progress.stage("sanitizer", done, len(checks))
                problem = draw_problem(reference, check.case, check.style, rng)
                Placement(worker, reference, problem, band=0).call(checked.entry(implementation))
        except WorkerLost as lost:
            if report := _REPORT.search(lost.output):
                return GateResult(status="fail", detail=_readable(report[1]))
            return GateResult(detail=f"under the AddressSanitizer {lost}")
    return GateResult(status="pass", detail="device AddressSanitizer", cases=len(checks))


def _is_small(contract: Contract, case: Case) -> bool:
    return contract.element_count(case) <= MOST_ELEMENTS and contract.flop_count(case) <= MOST_FLOPS


def _readable(report: str) -> str:
    fault = re.sub(r"\s*\(0x\w+\)", "", report.partition("\n")[0])
    access = re.search(r"(READ|WRITE) of size \d+", report)
    place = re.search(r"([\w.-]+)\.qx_[0-9a-f]{12}(:\d+)", report)
    return ", ".join(filter(None, [fault, access and access[0].lower(), place and f"at {place[1]}{place[2]}"]))
