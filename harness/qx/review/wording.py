# SPDX-License-Identifier: MIT
"""How a record's figures are put into words, once for the terminal, the page and the markdown."""

import shlex
from typing import NamedTuple

from qx.contract.records.experiment import CaseTiming, Comparison, Experiment, GateResult, ModelUse, Timing, Verdict
from qx.contract.records.reasons import Reason

MARKS: dict[Verdict, str] = {
    "LANDED": "★",
    "KEPT": "●",
    "CANDIDATE": "◆",
    "MIXED": "▲",
    "REJECTED": "✕",
    "INCONCLUSIVE": "○",
    "DEFERRED": "□",
    "RECORDED": "+",
}
MEANINGS: dict[Verdict, str] = {
    "LANDED": "a win, applied and committed",
    "KEPT": "a win, applied to the working tree",
    "CANDIDATE": "a win that was left for a person to accept",
    "MIXED": "faster on some shapes and slower on others",
    "REJECTED": "shown wrong, slower or under the bar, or turned down by a person",
    "INCONCLUSIVE": "the measurement decided nothing",
    "DEFERRED": "could not be tried here",
    "RECORDED": "a measurement or a note, without a decision",
}
_REASONS = {
    "overlap": "within the noise",
    "neutral": "no difference",
    "below_bar": "gain too small",
    "by_person": "by a person",
    "forbidden": "breaks a rule",
    "regresses": "some cases slower",
    "refused": "the model refused",
    "model": "whole model",
    "incumbent_fails": "today's code fails its gates",
}
_GATE_NAMES = {"oracle": "fp64 oracle", "parity": "torch parity"}
_LONG_US = 10_000
_BASELINE_NAMES = {"torch_eager": "eager torch", "torch_compile": "torch.compile", "onednn": "oneDNN"}


class Grid(NamedTuple):
    head: list[str]
    rows: list[list[str]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def microseconds(us: float) -> str:
    return f"{us:,.0f} µs" if us >= 999.5 else f"{us:.3g} µs"


def milliseconds(us: float) -> str:
    return f"{us / 1e3:,.1f} ms"


def time(us: float) -> str:
    return milliseconds(us) if us >= _LONG_US else microseconds(us)


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{seconds:.0f} s" if seconds < 90 else f"{hours} h {minutes} min" if hours else f"{minutes} min"


def dollars(uses: list[ModelUse]) -> str:
    unpriced = sum(use.usd is None for use in uses)
    total = f"${sum(use.usd or 0 for use in uses):,.2f}"
    return f"{total} and {counted(unpriced, 'call')} without a price" if unpriced else total


def one_line(text: str) -> str:
    return " ".join(text.split())


def subject(experiment: Experiment) -> str:
    title = one_line(experiment.title)
    return title if (experiment.kernel or "") in title else f"{experiment.kernel}: {title}"


def baseline_name(name: str) -> str:
    return _BASELINE_NAMES.get(name, name)


def setup(experiment: Experiment) -> str:
    """Times of one device may be compared where this is equal."""
    return experiment.environment.label if experiment.environment else experiment.device


def is_of_model(experiment: Experiment) -> bool:
    return experiment.reason == Reason.MODEL


def round_range(comparison: Comparison) -> str:
    ratios = comparison.round_ratios or [comparison.ratio]
    return f"{min(ratios):.2f}–{max(ratios):.2f}×"


def rounds(comparison: Comparison) -> str:
    return f"{round_range(comparison)} over {counted(len(comparison.round_ratios), 'round')}"


def faster(speedup: float, comparison: Comparison | None) -> str:
    return f"{speedup:.2f}× faster{f' ({rounds(comparison)})' if comparison else ''}"


def outcome(experiment: Experiment) -> str:
    """The claim where there is one, and otherwise the reason: a ratio that is no claim stays out of headlines."""
    if experiment.reason == Reason.OVERALL and experiment.comparison:
        return f"overall {experiment.comparison.ratio:.2f}×"
    if experiment.speedup is None:
        return _REASONS.get(experiment.reason, experiment.reason.replace("_", " "))
    return faster(experiment.speedup, experiment.comparison)


def measured(experiment: Experiment) -> str:
    """What the paired comparison saw, whether or not it supports a claim."""
    if not (comparison := experiment.comparison):
        return ""
    if experiment.reason == Reason.OVERALL:
        return f"Here the first version is the incumbent, and today's the candidate: {rounds(comparison)}."
    if is_of_model(experiment):
        return f"Time without qx's kernels over time with them: {comparison.ratio:.2f}× ({rounds(comparison)})."
    ahead = sum(ratio > 1 for ratio in comparison.round_ratios)
    return (
        f"Incumbent time over candidate time: {comparison.ratio:.2f}× ({rounds(comparison)}). "
        f"The candidate was ahead in {ahead} of {len(comparison.round_ratios)} rounds. "
        f"A claim of speed needs all of them, ranges that lie apart, and more than {1 + comparison.bar:.2f}×."
    )


def gate_grid(experiment: Experiment) -> Grid:
    rows = []
    for name in experiment.gates | experiment.gate_results:
        result = experiment.gate_results.get(name) or GateResult(status=experiment.gates[name])
        errors = ["" if figure is None else f"{figure:.3g}" for figure in (result.worst_error, result.tolerance)]
        worst = f"{counted(result.cases, 'case')}, worst at {result.worst_case}" if result.worst_case else ""
        detail = "; ".join(filter(None, [worst, result.detail]))
        rows.append([_GATE_NAMES.get(name, name), result.status.replace("_", " "), *errors, _used(result), detail])
    return Grid(["Gate", "Result", "Worst error", "Tolerance", "Used", "Detail"], rows)


def allowances(experiment: Experiment) -> list[str]:
    """What the verdict rests on that qx would not have allowed or chosen by itself."""
    notes = []
    if experiment.error_budget:
        budget = ", ".join(f"{error:g} for {dtype}" for dtype, error in experiment.error_budget.items())
        notes.append(f"The contract allows an error of {budget}: a person set this budget.")
    if (flags := experiment.shipped_flags) is not None:
        notes.append(f"Both sides were built with the repository's own flags: {shlex.join(flags) or 'none'}.")
    return notes


def timing_grid(experiment: Experiment) -> Grid:
    names = list(dict.fromkeys(name for timing in experiment.timings for name in (*timing.others, *timing.missing)))
    rows = [
        [
            *(timing.case.label, _ratio(timing), _side(timing.baseline), _side(timing.candidate)),
            *(_other(timing, name) for name in names),
            _role(timing),
        ]
        for timing in experiment.timings
    ]
    return Grid(["Case", "Ratio", *side_names(experiment), *map(baseline_name, names), "Counts as"], rows)


def side_names(experiment: Experiment) -> tuple[str, str]:
    if is_of_model(experiment):
        return "Without qx", "With qx"
    if experiment.reason == Reason.OVERALL:
        return "First version", "Today's"
    return "qx" if any(timing.others for timing in experiment.timings) else "Incumbent", "Candidate"


def timing_note(experiment: Experiment) -> str:
    sentences = ["Median time, with the lowest and highest batch median."]
    if any(timing.candidate for timing in experiment.timings):
        sentences.append(f"A ratio above 1 favours {'qx' if is_of_model(experiment) else 'the candidate'}.")
    if any(timing.others for timing in experiment.timings):
        sentences.append("After a baseline's time stands its ratio to qx's: above 1, qx is faster.")
    absent = ((name, why) for timing in experiment.timings for name, why in timing.missing.items())
    sentences += dict.fromkeys(f"No {baseline_name(name)}: {why.rstrip('.')}." for name, why in absent)
    return " ".join([*sentences, measured(experiment)]).strip()


TIMING_NOTE = "Median device time, with the lowest and highest batch median. A ratio above 1 favours the candidate."


def provenance(experiment: Experiment) -> dict[str, str]:
    facts = {
        "Finished": f"{experiment.finished:%Y-%m-%d %H:%M %z}, after {duration(experiment.seconds)}",
        "Run": experiment.run,
        "Proposed by": experiment.proposer,
        "Family": experiment.family,
        "Refers to": ", ".join(experiment.refers_to),
        "Device": experiment.environment.device.label if experiment.environment else experiment.device,
        **_environment(experiment),
        "Route": experiment.route,
        "Incumbent ran": _settings([timing.baseline for timing in experiment.timings]),
        "Candidate ran": _settings([timing.candidate for timing in experiment.timings if timing.candidate]),
        "Vendor library": experiment.vendor,
        "Command": shlex.join(experiment.command),
        "Commit": experiment.commit,
        "Seed": None if experiment.seed is None else str(experiment.seed),
        "Binaries": "; ".join(
            f"{side} {' '.join(sha[:12] for sha in hashes)}" for side, hashes in experiment.binaries.items()
        ),
        "Now stale on": ", ".join(experiment.stale_devices),
    }
    if search := experiment.search:
        facts["Search"] = (
            f"{len(search.trials):,} settings in {duration(search.seconds)}; its space has {search.space_size:,}"
        )
    if uses := experiment.model_use:
        models = ", ".join(sorted({use.model for use in uses}))
        facts["Models"] = f"{models}: {counted(len(uses), 'call')}, {dollars(uses)}"
    return {label: fact for label, fact in facts.items() if fact}


def _environment(experiment: Experiment) -> dict[str, str]:
    if not (environment := experiment.environment):
        return {}
    return {
        "Driver": f"{environment.device.driver} ({environment.device.backend})",
        "Compiler": " ".join([environment.compiler, *experiment.flags]),
        "Runtime": f"{environment.runtime}; torch {environment.torch}",
        "Host": f"{environment.host}; {environment.cache} cache; {'' if environment.sandboxed else 'not '}sandboxed",
    }


def _settings(sides: list[Timing]) -> str:
    return "; ".join(dict.fromkeys(side.setting for side in sides))


def _role(timing: CaseTiming) -> str:
    return f"weight {timing.case.weight:g}" if timing.case.weight else "guard"


def _side(side: Timing | None) -> str:
    if side is None:
        return ""
    median, low, high = map(
        milliseconds if side.median_us >= _LONG_US else microseconds, (side.median_us, *side.range_us)
    )
    return f"{median} ({low.split()[0]}–{high.split()[0]})"


def _other(timing: CaseTiming, name: str) -> str:
    if not (other := timing.others.get(name)):
        return "not timed"
    own = (timing.candidate or timing.baseline).median_us
    return _side(other) + (f", {other.median_us / own:.2f}×" if own else "")


def _used(result: GateResult) -> str:
    """Of a pass: the worst error's share of its tolerance. Only the limit itself reads as 100%."""
    if result.status != "pass" or result.worst_error is None or not result.tolerance:
        return ""
    share = 100 * result.worst_error / result.tolerance
    return f"{min(share, 99.9):.1f}%" if 99 < share < 100 else f"{share:.0f}%" if share >= 1 else f"{share:.1g}%"


def _ratio(timing: CaseTiming) -> str:
    return "" if timing.ratio is None else f"{timing.ratio:.2f}×{' regresses' if timing.regresses else ''}"
