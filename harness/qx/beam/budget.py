# SPDX-License-Identifier: MIT
"""How long work takes, going by the records, so that a run starts nothing that it cannot finish."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from statistics import median_high

from qx.beam.history import History
from qx.beam.moves import AskAdvisor, AskAuthor, Move
from qx.beam.state import BeamState
from qx.contract.records.experiment import Experiment
from qx.experiment.jobs import NoteJob, ProfileJob, TryJob

# Until there is a record. They are low on purpose: the deadline ends what overruns, but a high guess starts nothing.
GUESSED_JUDGE_S = 10
GUESSED_PROFILE_S = 10
GUESSED_MODEL_S = 15
# One compile and a few settings.
SHORTEST_TUNE_S = 10
LONGEST_TUNE_S = 300
TUNES_PER_BUDGET = 18
# The closing measurement has no second chance, and no two comparisons take equally long.
OVERALL_MARGIN = 1.2


def tune_seconds(budget_s: float) -> float:
    return min(max(budget_s / TUNES_PER_BUDGET, SHORTEST_TUNE_S), LONGEST_TUNE_S)


def report_seconds(experiments: int) -> float:
    """For the last record, the report and the interpreter's exit."""
    return 5 + experiments / 150


def judge_seconds(history: History, kernel: str | None) -> float:
    def judging(record: Experiment) -> float:
        return record.seconds - (record.search.seconds if record.search else 0) if record.comparison else 0

    return _typical(history.of_kernel[kernel], judging) or _typical(history.attempts, judging) or GUESSED_JUDGE_S


def overall_due(history: History, kernels: Iterable[str]) -> list[str]:
    """The kernels whose gain since the start rests on several wins, and has not been measured since the last."""
    return [name for name in kernels if history.wins_since(name, "overall") and history.applied[name] > 1]


def overall_seconds(history: History, kernels: Iterable[str], devices: int = 1) -> float:
    seconds = [OVERALL_MARGIN * judge_seconds(history, name) for name in overall_due(history, kernels)]
    # The longest of each turn, as the devices take them side by side.
    return sum(sorted(seconds, reverse=True)[:: max(devices, 1)])


def seconds_needed(move: Move, beam: BeamState) -> float:
    """The least that `move` takes, with the closing measurement that its win would call for."""
    history, kernel = beam.history, move.proposal.kernel
    thinking = (
        _typical(history.attempts, lambda record: sum(use.seconds for use in record.model_use)) or GUESSED_MODEL_S
    )
    match move.work:
        case NoteJob():
            return 0
        case AskAdvisor():
            return thinking
        case ProfileJob():
            profiling = _typical(history.of_kernel[kernel], lambda record: record.seconds if record.profile else 0)
            return profiling or GUESSED_PROFILE_S
        case AskAuthor():
            return thinking + _after_search(kernel, beam)
        case TryJob(variants=variants) if variants:
            return SHORTEST_TUNE_S + _after_search(kernel, beam)
    return _after_search(kernel, beam)


def search_seconds(kernel: str | None, beam: BeamState, seconds_left: float) -> float:
    return max(0, min(beam.tune_seconds, seconds_left - _after_search(kernel, beam)))


def _after_search(kernel: str | None, beam: BeamState) -> float:
    history = beam.history
    adds_overall = (
        kernel is not None and beam.applies and history.applied[kernel] and not overall_due(history, [kernel])
    )
    return judge_seconds(history, kernel) * (1 + OVERALL_MARGIN if adds_overall else 1)


def _typical(records: Sequence[Experiment], seconds: Callable[[Experiment], float]) -> float:
    recent = [taken for record in islice(reversed(records), 30) if (taken := seconds(record)) > 0][:5]
    return median_high(recent) if recent else 0
