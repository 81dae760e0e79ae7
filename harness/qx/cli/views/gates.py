# SPDX-License-Identifier: MIT
"""What `qx gate` prints."""

from collections.abc import Iterator, Mapping

from qx.cli.output import print_json, say
from qx.contract.records.reasons import Reason
from qx.judge.gates.large import PAST_ELEMENTS
from qx.judge.gates.runner import GATES, LARGE, ORDER, GateReport


def show_gates(report: GateReport, facts: Mapping[str, object], as_json: bool) -> None:
    """`facts` are the kernel, the device, the seed, and the command that replays the run."""
    say(f"{facts['kernel']} on {facts['device']}, seed {facts['seed']}", as_json)
    for label, text in _rows(report):
        say(f"  {label:<7} {text}", as_json)
    say(report.explanation, as_json)
    if report.reason in (Reason.BUILD_FAILED, Reason.CRASH, Reason.TIMEOUT):
        say(report.diagnostic, as_json)
    if report.seed is not None:
        say(f"Replay it with: {facts['replay']}", as_json)
    if as_json:
        verdict = {name: getattr(report, name) for name in ("passed", "gates", "reason", "explanation", "diagnostic")}
        results = {name: result.model_dump(mode="json") for name, result in report.results.items()}
        print_json({**facts, **verdict, "gate_results": results})


def _rows(report: GateReport) -> Iterator[tuple[str, str]]:
    for name in GATES:
        result = report.results[name]
        is_measured = result.worst_error is not None and result.tolerance is not None
        worst = f", worst error {result.worst_error:.2g} of {result.tolerance:.2g} allowed" if is_measured else ""
        yield name, result.status + f" ({result.cases} cases{worst}; {result.detail})" * bool(result.cases)
    for label, name in (("order", ORDER), ("large", LARGE)):
        if part := report.results.get(name):
            yield label, f"{part.status} ({part.detail})"
    oracle, large = report.results["oracle"], report.results.get(LARGE)
    if report.passed:
        sizes = "".join(f"{name}={size}, " for name, size in oracle.largest_sizes.items())
        elements = max(oracle.largest_tensor, large.largest_tensor if large else 0)
        hint = ". `--large` crosses 2^31, if the contract allows it" * (elements < PAST_ELEMENTS and not large)
        yield "sizes", f"the largest checked: {sizes}a tensor of {elements:,} elements{hint}"
