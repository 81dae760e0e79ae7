# SPDX-License-Identifier: MIT
"""An experiment's notebook entry: what was tried, why, what was measured and what was decided."""

import re

from qx.contract.records.experiment import WINS, CaseTiming, Experiment, GateResult, GateStatus, Timing
from qx.contract.records.reasons import Reason
from qx.record.documents.markdown import as_text, table_row
from qx.record.store import record_path

_PROPOSERS = {
    "search": "A knob search",
    "patch": "A written patch",
    "author": "A model's candidate",
    "advisor": "A model's advice (ideas, not evidence)",
    "person": "A person's request",
    "qx": "A step of qx's own",
}
_BEAM_CHANGES = {
    "kill": "killed on this device",
    "retire": "retired on this device",
    "remove": "leaves the beam",
    "park": "parked",
    "add": "joins the beam",
    "promote": "moves from the parked ideas to the beam",
}
_GATE_WORDS = {"pass": "passed", "fail": "FAILED", "not_run": "did not run"}


def entry_title(experiment: Experiment) -> str:
    title, kernel = experiment.title.strip() or "untitled", experiment.kernel
    # A dash at the end would run into the one before the verdict, which QuixiCore's tool then misses.
    return as_text(f"{kernel}: {title}" if kernel and kernel not in title else title, 140).rstrip(" —") or "untitled"


def entry_body(experiment: Experiment) -> list[str]:
    facts = {
        "Tried": _tried(experiment),
        "Why": as_text(experiment.hypothesis, 600),
        "Correctness": _correctness(experiment),
        "Error budget": _error_budget(experiment),
        "Flags": _shipped_flags(experiment),
        "Diagnostic": _diagnostic(experiment.diagnostic),
        "Measured": _measured(experiment),
        "Profile": as_text(experiment.profile.conclusion, 600) if experiment.profile else "",
        "Decision": _decision(experiment),
        "Beam": _beam_changes(experiment),
        "Record": f"`{experiment.id}`, {experiment.finished:%Y-%m-%d %H:%M %z}, `{record_path(experiment)}`",
    }
    return [f"- {label}: {fact}" for label, fact in facts.items() if fact] + _timing_table(experiment.timings)


def claim(experiment: Experiment) -> str | None:
    """The speedup with its device and its lowest and highest round, where the verdict allows one."""
    if experiment.speedup is None:
        return None
    return f"{experiment.speedup:.2f}x on {as_text(experiment.device, 120)}{_rounds(experiment)}"


def figure(value: float) -> str:
    """Three significant digits or more, and never an exponent for a large one."""
    return f"{value:.0f}" if abs(value) >= 99.5 else f"{value:.3g}"


def _rounds(experiment: Experiment) -> str:
    ratios = experiment.comparison.round_ratios if experiment.comparison else []
    return f" ({len(ratios)} rounds, lowest {min(ratios):.2f}x, highest {max(ratios):.2f}x)" if ratios else ""


def _sentence(text: str, limit: int = 600) -> str:
    line = as_text(text, limit)
    return line if not line or line.endswith((".", "!", "?", "…")) else f"{line}."


def _listed(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _tried(experiment: Experiment) -> str:
    what = _PROPOSERS[experiment.proposer]
    if experiment.search:
        what += f" ({len(experiment.search.trials)} settings screened)"
    if experiment.family:
        what += f" for the family “{as_text(experiment.family, 200)}”"
    sentences = [f"{what}."]
    if paths := experiment.patch.paths:
        sentences.append(f"It changes {_listed([as_text(path, 200) for path in paths])}.")
    if experiment.vendor:
        sentences.append(f"The work is done by {_sentence(experiment.vendor, 80)}")
    if experiment.refers_to:
        sentences.append(f"It follows from {_listed([as_text(other, 40) for other in experiment.refers_to])}.")
    return " ".join(sentences)


def _correctness(experiment: Experiment) -> str:
    statuses = {name: result.status for name, result in experiment.gate_results.items()} | experiment.gates
    if set(statuses.values()) <= {"not_run"}:
        return "no gate ran." if experiment.patch.files else ""
    gates = [_gate(name, status, experiment.gate_results.get(name)) for name, status in statuses.items()]
    return f"{'; '.join(gates)}."


def _gate(name: str, status: GateStatus, result: GateResult | None) -> str:
    words = f"{as_text(name, 60)} {_GATE_WORDS[status]}"
    if result and result.cases and status == "pass":
        words += f" {result.cases} case{'s' * (result.cases > 1)}"
    if result and result.tolerance is not None:
        error = "not finite" if result.worst_error is None else f"{result.worst_error:.2g}"
        words += f" (worst error {error}, tolerance {result.tolerance:.2g})"
    return words


def _error_budget(experiment: Experiment) -> str:
    budget = ", ".join(f"{error:g} for {as_text(dtype, 20)}" for dtype, error in experiment.error_budget.items())
    return budget and f"{budget}, which a person set in the contract."


def _shipped_flags(experiment: Experiment) -> str:
    flags = experiment.shipped_flags
    return "" if flags is None else f"the repository's own, on both sides: {as_text(' '.join(flags), 300) or 'none'}."


def _diagnostic(diagnostic: str) -> str:
    """From the line of the first error on. The record has all of it."""
    error = re.search(r"\berror\b", diagnostic, re.IGNORECASE)
    return as_text(diagnostic[diagnostic.rfind("\n", 0, error.start()) + 1 :] if error else diagnostic, 300)


def _measured(experiment: Experiment) -> str:
    device, comparison = as_text(experiment.device, 120), experiment.comparison
    if not (experiment.timings or comparison):
        return (
            f"{'only search timings, which prove nothing,' if experiment.search else 'nothing was timed'} on {device}."
        )
    if claimed := claim(experiment):
        words = claimed
    elif comparison:
        words = f"ratio {comparison.ratio:.2f} on {device}{_rounds(experiment)}"
        words += "" if experiment.reason == Reason.OVERALL else ", which is no claim"
    else:
        words = f"the times below, on {device}"
    if comparison and experiment.reason != Reason.OVERALL:
        words += f"; the bar is {comparison.bar:.0%} and the noise {comparison.noise:.1%}"
    if environment := experiment.environment:
        compiler, driver = as_text(environment.compiler, 80), as_text(environment.device.driver, 80)
        marked = environment.cache == "warm" and any(timing.bytes_from_memory for timing in experiment.timings)
        cache = f"{environment.cache.capitalize()} cache{' but for the inputs that come from memory' * marked}"
        words += f". {cache}, {compiler}, driver {driver}"
    return f"{words}."


def _decision(experiment: Experiment) -> str:
    sentences = [f"{experiment.verdict} ({as_text(experiment.reason, 60)}).", _sentence(experiment.explanation, 1000)]
    if experiment.verdict in WINS:
        waits = [wait for wait in experiment.waits if wait not in experiment.explanation]
        sentences += [f"It waits: {_sentence('; '.join(waits))}"] * bool(waits)
    if experiment.stale_devices:
        sentences.append(f"Figures from {as_text(_listed(experiment.stale_devices), 300)} predate this edit.")
    return " ".join(filter(None, sentences))


def _beam_changes(experiment: Experiment) -> str:
    return " ".join(
        f"“{as_text(change.title, 140)}” {_BEAM_CHANGES[change.action]}{' (advice)' * change.advice}"
        + (
            f": {_sentence(change.reason, 300)}"
            if change.action not in ("remove", "promote") and change.reason.strip()
            else "."
        )
        for change in experiment.beam_changes
    )


def _timing_table(timings: list[CaseTiming]) -> list[str]:
    """Priority cases, and the guard cases that got worse."""
    shown = [timing for timing in timings if timing.case.weight or timing.regresses] or timings
    if not shown:
        return []
    paired = any(timing.candidate for timing in shown)
    others = list(dict.fromkeys(name for timing in shown for name in timing.others))
    head = ["case", f"{'qx' if others else 'baseline'} µs: median (range, spread)"]
    head += [*["candidate µs", "ratio", "candidate"] * paired, *(f"{as_text(name, 60)} µs" for name in others)]
    rows = [
        table_row(
            as_text(timing.case.label),
            _side(timing.baseline),
            *(_candidate_cells(timing) if paired else ()),
            *(_side(timing.others[name]) if name in timing.others else "not timed" for name in others),
        )
        for timing in shown
    ]
    guards = len(timings) - len(shown)
    note = ["", f"Guard cases timed without a confirmed loss: {guards}."] * bool(guards and paired)
    return ["", table_row(*head), "|---" * len(head) + "|", *rows, *note]


def _candidate_cells(timing: CaseTiming) -> list[str]:
    if not timing.candidate:
        return ["not timed", "", ""]
    ratio = ("" if timing.ratio is None else f"{timing.ratio:.2f}") + " (regresses)" * timing.regresses
    return [_side(timing.candidate), ratio.strip(), as_text(timing.candidate.setting, 120)]


def _side(timing: Timing) -> str:
    return (
        f"{figure(timing.median_us)} ({figure(timing.range_us[0])}–{figure(timing.range_us[1])}, {timing.spread:.1%})"
    )
