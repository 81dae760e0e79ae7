# SPDX-License-Identifier: MIT
"""How often the gates fail an honest kernel on a hidden case. One pair of workers serves a setting for all seeds."""

import functools
import sys
from collections.abc import Sequence

from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel
from qx.device.worker import WorkerLost
from qx.judge.gates.calls import Caller
from qx.judge.gates.cases.hidden import HiddenCases
from qx.judge.gates.contract_tests import affordable_size
from qx.judge.gates.expected.answers import answer_to
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.failures import Failure
from qx.judge.gates.placement import Misbehaved
from qx.judge.judge import Judge
from qx.judge.sides import Side


def soak(judge: Judge, kernels: Sequence[Kernel], seeds: range) -> dict:
    """Every variant that the device can run, with its own knobs."""
    sides = [Side(kernel.routing(judge.device)) for kernel in kernels]
    wanted = [(side, setting) for side in sides for setting in _settings(judge, side.kernel)]
    units = [side.unit((setting, dtype)) for side, setting in wanted for dtype in side.kernel.contract.dtypes]
    built = judge.session.builder.build(units, progress=judge.progress)
    cases, alarms = 0, []
    for index, (side, setting) in enumerate(wanted):
        side.built = built
        own_cases, own_alarms = _soak_setting(judge, side, setting, [1000 * seed + index for seed in seeds])
        print(
            side.kernel.name, setting.label, own_cases, *own_alarms, sep="\n  " if own_alarms else " ", file=sys.stderr
        )
        cases, alarms = cases + own_cases, alarms + own_alarms
    return {"settings": len(wanted), "cases": cases, "alarms": alarms}


def _settings(judge: Judge, kernel: Kernel) -> list[Setting]:
    settings = [kernel.complete(Setting(variant=name)) for name in kernel.contract.variants]
    cases = Side(kernel.routing(judge.device)).timed_cases
    return [setting for setting in settings if any(kernel.permits(setting, case, judge.device) for case in cases)]


def _soak_setting(judge: Judge, side: Side, setting: Setting, seeds: Sequence[int]) -> tuple[int, list[str]]:
    session, dtypes = judge.session, side.kernel.contract.dtypes
    reference, entries = (
        Reference(side.kernel, judge.torch_device),
        {each: side.entry((setting, each)) for each in dtypes},
    )
    affordable = functools.cache(functools.partial(affordable_size, reference))
    checks = [check for seed in seeds for check in HiddenCases.of(side, setting, dtypes, seed).all(affordable)]
    cases, alarms = 0, []
    with session.hold(alone=False), Caller(session, reference, list(entries.values())) as caller:
        for check in checks:
            if answer := answer_to(reference, check):
                cases += 1
                try:
                    caller.check(entries[check.case.dtype], check, answer)
                except (Misbehaved, WorkerLost) as error:
                    failure = Failure(check, error)
                    alarms.append(f"{side.kernel.name} {setting.label}: {failure.explanation(failure)}")
                    if isinstance(error, WorkerLost):
                        break
    return cases, alarms
