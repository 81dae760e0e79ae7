# SPDX-License-Identifier: MIT
"""Putting the existing code through both gates under a draft, and saying what a failure means."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from qx.base.progress import Progress
from qx.base.yaml_edits import assign
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel, Workspace
from qx.experiment.runner import open_runner

if TYPE_CHECKING:
    from qx.judge.gates.runner import GateReport

# Hidden cases differ from run to run, and so does the worst error among them.
_BUDGET_MARGIN = 3


@dataclass(frozen=True)
class Proof:
    state: Literal["passed", "needs_device", "approximate", "wrong", "broken"]
    """`approximate`: it passes once its error may reach the tolerance. `broken`: it gave no result to compare."""
    problem: str = ""
    record: Experiment | None = None
    error_budget: str = ""
    """The line that would admit approximate code."""

    @property
    def has_failed(self) -> bool:
        """Whether another draft might do better."""
        return self.state in ("wrong", "broken")


def prove(workspace: Workspace, name: str, device: str | None, progress: Progress, *, timed: bool) -> Proof:
    """Raises BadInput where the draft or its reference is at fault."""
    from qx.judge.evaluation import IncumbentFails

    draft = workspace.kernel(name)
    text = workspace.read(draft.contract_path) or ""
    with ExitStack() as stack:
        runner = stack.enter_context(open_runner(_as_contract(draft, text), device, progress))
        place = f"On {runner.device.name}"
        try:
            record = runner.judge.baseline(name) if timed else runner.judge.gated(name)
        except IncumbentFails as failure:
            report = failure.report
        else:
            if record.verdict == "RECORDED":
                return Proof("passed", record=record)
            state: Literal["needs_device", "broken"] = (
                "needs_device" if record.reason == Reason.NEEDS_DEVICE else "broken"
            )
            return Proof(
                state, f"{record.explanation}" if state == "needs_device" else f"{place}: {record.explanation}"
            )
    if report.reason != Reason.WRONG_RESULT:
        return Proof("broken", f"{place}, {report.reason}: {report.explanation}\n{report.diagnostic}".strip())
    elements = {
        each.element(dtype)
        for each in draft.contract.arguments.values()
        if "out" in each.role
        for dtype in draft.contract.dtypes
    }
    widest = {
        each: draft.contract.tolerance(each) for each in DTYPES if each in elements and not DTYPES[each].is_integer
    }
    if not widest or _worst_error(report) > max(widest.values()) or draft.contract.error_budget == widest:
        return Proof("wrong", f"{place}: {report.explanation}")
    # A small error may hide a real fault that comes later.
    progress.note(f"{report.explanation} Trying whether it is only approximate.")
    with open_runner(_as_contract(draft, assign(text, ["error_budget"], widest)), device, progress) as runner:
        lenient = runner.judge.gate(name)
    if not lenient.passed:
        return Proof("wrong", f"{place}: {lenient.explanation}")
    return Proof("approximate", f"{place}: {report.explanation}", error_budget=_budget_line(widest, report, lenient))


def _as_contract(draft: Kernel, text: str) -> Workspace:
    path = replace(draft, is_draft=False).contract_path
    return draft.workspace.patched(draft.workspace.patch_to({path: text}))


def _worst_error(report: "GateReport") -> float:
    """Infinite where the failure is not one of precision."""
    failed = [result for result in report.results.values() if result.status == "fail"]
    missed = [each.worst_error for each in failed if each.worst_error and each.worst_error > (each.tolerance or 0)]
    return max(missed) if missed else math.inf


def _budget_line(widest: dict[str, float], strict: "GateReport", lenient: "GateReport") -> str:
    """The gates report one worst case each, so a dtype that is not theirs gets the budget of the finest that is."""
    results = [*strict.results.values(), *lenient.results.values()]
    first = _worst_error(strict)
    budget = {}
    for dtype, tolerance in widest.items():
        own = [
            each.worst_error or 0
            for each in results
            if len(widest) == 1 or (each.worst_case or "").startswith(f"{dtype} ")
        ]
        error = max([first, *own]) * _BUDGET_MARGIN
        unit = 10.0 ** math.floor(math.log10(error))
        budget[dtype] = min(tolerance, math.ceil(error / unit) * unit)
    return f"error_budget: {{{', '.join(f'{dtype}: {error:.2e}' for dtype, error in budget.items())}}}"
