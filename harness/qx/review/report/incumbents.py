# SPDX-License-Identifier: MIT
"""How the incumbent's time moved, per kernel, case and environment: the data of the progress and roofline plots."""

from dataclasses import dataclass, field

from qx.contract.device import Roofline
from qx.contract.experiment import APPLIED, CaseTiming, Experiment
from qx.contract.reasons import Reason
from qx.review.history import ReviewHistory


@dataclass
class Track:
    """One kernel at one case. Experiments are named by their position in the history."""

    timing: CaseTiming
    steps: list[tuple[int, float]] = field(default_factory=list)
    """Where the incumbent changed, with its median in microseconds."""
    attempts: list[tuple[int, float]] = field(default_factory=list)
    incumbent: dict[str, str] | None = None


@dataclass
class Setup:
    """A device, driver, toolchain and host. Only figures of one setup share an axis."""

    roofline: Roofline | None = None
    tracks: dict[str, dict[str, Track]] = field(default_factory=dict)
    """By kernel, then by case."""


def setup_label(experiment: Experiment) -> str:
    return experiment.environment.label if experiment.environment else experiment.device


def setups(history: ReviewHistory) -> dict[str, Setup]:
    found: dict[str, Setup] = {}
    for position, experiment in enumerate(history.experiments):
        setup = found.setdefault(setup_label(experiment), Setup())
        if experiment.environment and experiment.environment.roofline:
            setup.roofline = experiment.environment.roofline
        # A rerun's baseline may be an incumbent of long ago, and an implausible time is no measurement.
        if not experiment.kernel or experiment.reason in (Reason.RERUN, Reason.IMPLAUSIBLE):
            continue
        tracks = setup.tracks.setdefault(experiment.kernel, {})
        for timing in experiment.timings:
            if timing.case.weight:
                _follow(tracks.setdefault(timing.case.label, Track(timing)), position, experiment, timing)
        for win in history.referred_to(experiment) if experiment.reason == Reason.REVERTED else []:
            _step_back(found[setup_label(win)].tracks.get(experiment.kernel, {}), position, win)
    return found


def _step_back(tracks: dict[str, Track], position: int, win: Experiment) -> None:
    for timing in win.timings:
        if track := tracks.get(timing.case.label):
            track.steps.append((position, timing.baseline.median_us))
            track.incumbent = win.incumbent


def _follow(track: Track, position: int, experiment: Experiment, timing: CaseTiming) -> None:
    overall = experiment.reason == Reason.OVERALL
    today = timing.candidate if overall and timing.candidate else timing.baseline
    # Unchanged files keep their first figure, so that the machine's noise does not look like progress.
    if experiment.incumbent != track.incumbent:
        track.incumbent = experiment.incumbent
        track.steps.append((position, today.median_us))
    if timing.candidate and not overall:
        track.attempts.append((position, timing.candidate.median_us))
        if experiment.verdict in APPLIED:
            track.steps.append((position, timing.candidate.median_us))


def by_importance(tracks: dict[str, Track]) -> list[Track]:
    return sorted(
        tracks.values(), key=lambda track: (-len(track.attempts), -track.timing.case.weight, -track.timing.bytes_moved)
    )
