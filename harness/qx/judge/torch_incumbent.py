# SPDX-License-Identifier: MIT
"""Until a kernel has a variant, torch is its incumbent: how torch is gated, and what a first variant may claim."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import GateResult, Outcome
from qx.contract.records.reasons import Reason
from qx.judge.gates.calls import CheckedData
from qx.judge.gates.contract_tests import refuse_weak_contract
from qx.judge.gates.expected.answers import fair_answer
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.large import element_counts
from qx.judge.gates.problems import UNROTATED
from qx.judge.gates.runner import GateReport
from qx.judge.timing.comparison import Measured


def gate_torch(
    reference: Reference, cases: Sequence[Case], rng: random.Random
) -> tuple[GateReport, dict[str, CheckedData]]:
    """Raises where torch fails the oracle or the contract proves nothing, since no candidate is at fault then."""
    answers = {case.label: fair_answer(reference, case, "signed", rng) for case in cases}
    for answer in answers.values():
        answer.require_repeatable()
        if answer.problem.case.weight:
            refuse_weak_contract(answer, rng)
    oracle = GateResult(status="pass", detail=f"fp64 on {reference.oracle_device.type}", cases=len(answers))
    oracle = oracle.replace(
        largest_sizes={name: max(case.shape[name] for case in cases) for name in reference.contract.dims},
        largest_tensor=max(max(element_counts(reference.contract, case).values()) for case in cases),
    )
    parity = oracle.replace(detail=f"torch.{reference.torch_device.type} is itself the incumbent")
    for label, answer in sorted(answers.items(), key=lambda each: each[1].torch_miss.severity)[-1:]:
        miss = answer.torch_miss
        oracle = oracle.replace(worst_case=label, worst_error=miss.error, tolerance=miss.tolerance)
    explanation = f"{reference.kernel.name} has no variant yet. Its incumbent is torch, which passes the oracle."
    data = {label: CheckedData(each.problem, math.inf, UNROTATED, each) for label, each in answers.items()}
    return GateReport(explanation=explanation, results={"oracle": oracle, "parity": parity}), data


def as_first_variant(measured: Measured) -> Measured:
    """One that does not beat torch is still a start: it can be tuned and improved."""
    outcome = measured.outcome
    if outcome.reason == Reason.IMPLAUSIBLE:
        return measured
    if outcome.reason == Reason.FASTER:
        said = f"A first variant, and faster than eager torch. {outcome.explanation}"
        return replace(measured, outcome=Outcome("CANDIDATE", Reason.FASTER, said))
    said = f"A first variant that passes both gates. No speed is claimed. Against eager torch: {outcome.explanation}"
    return replace(measured, outcome=Outcome("CANDIDATE", Reason.NEW, said))
