# SPDX-License-Identifier: MIT
"""A finalist's run under the device AddressSanitizer, which sees the stray reads and far writes that bands miss."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import replace

from qx.contract.devices.device import Device
from qx.contract.records.experiment import GateResult
from qx.contract.records.reasons import Reason
from qx.device.builds.builder import BuildFailure
from qx.device.session import DeviceSession
from qx.device.worker import WorkerLost
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.hidden import HiddenCases
from qx.judge.gates.cases.shapes import Room
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.placement import Placement
from qx.judge.gates.problems import draw_problem
from qx.judge.gates.runner import GatedSide
from qx.judge.sides import Implementation, Side

# Instrumented code is tens of times slower, so it gets small cases only.
ROOM, MOST_ROWS = Room(1 << 16, 1 << 19), 300
# The checks are in the code already. The CPU's driver would take up to minutes to optimize them, for a second's run.
_UNOPTIMIZED = {"SYCL_PROGRAM_APPEND_COMPILE_OPTIONS": "-cl-opt-disable"}
_REPORT = re.compile(r"ERROR: DeviceSanitizer: (.*(?:\n.*){0,2})")


def has_sanitizer(device: Device) -> bool:
    return any(model in device.name for model in device.traits.sanitizer_models)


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
    if reasons := {built.reason for built in checked.built.values() if isinstance(built, BuildFailure)}:
        if reasons == {Reason.NEEDS_DEVICE}:
            return GateResult(detail="a pack holds no builds with the AddressSanitizer")
        return GateResult(detail="it does not build with the AddressSanitizer", broke_off=True)
    cases, variables = 0, _UNOPTIMIZED if session.device.traits.is_host else {}
    for setting, dtypes in GatedSide(side, implementations).settings.items():
        entries = {dtype: checked.entry((setting, dtype)) for dtype in dtypes}
        checks = _checks(replace(HiddenCases.of(side, setting, dtypes, rng.getrandbits(48)), room=ROOM))
        with session.hold(alone=False), session.start(entries.values(), variables) as worker:
            try:
                session.ready(worker, timed=False)
                for done, check in enumerate(checks):
                    session.progress.stage("sanitizer", done, len(checks))
                    problem = draw_problem(reference, check.case, check.style, rng)
                    placement = Placement(worker, reference, problem, band=0, aliases=dict(check.aliases))
                    placement.call(entries[check.case.dtype])
            except WorkerLost as lost:
                if report := _REPORT.search(lost.output):
                    return GateResult(status="fail", detail=_readable(report[1]))
                return GateResult(detail=f"under the AddressSanitizer {lost}", broke_off=True)
        cases += len(checks)
    return GateResult(status="pass", detail="device AddressSanitizer", cases=cases)


def _checks(hidden: HiddenCases) -> list[Check]:
    """Each small shape once, and each timed one with as many of its sizes as there is room for."""
    checks = {check.case: check for check in hidden.shapes() if not check.is_harsh}
    for timed in hidden.timed:
        if timed.dtype in hidden.dtypes and (case := hidden.finder("timed", timed.dtype).find({}, timed.shape)):
            checks[case] = Check(Kind.TIMED, case, "signed", 0)
    # Most kernels give each row a work-group, and under the sanitizer each work-item costs as much as many elements.
    first_input = hidden.contract.arguments[hidden.contract.named("in", "in-out")[0]]
    return [check for case, check in checks.items() if math.prod(first_input.sizes(case)[:-1]) <= MOST_ROWS]


def _readable(report: str) -> str:
    fault = re.sub(r"\s*\(0x\w+\)", "", report.partition("\n")[0])
    access = re.search(r"(READ|WRITE) of size \d+", report)
    place = re.search(r"([\w.-]+)\.qx_[0-9a-f]{12}(:\d+)", report)
    return ", ".join(filter(None, [fault, access and access[0].lower(), place and f"at {place[1]}{place[2]}"]))
