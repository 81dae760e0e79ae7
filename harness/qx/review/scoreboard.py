# SPDX-License-Identifier: MIT
"""One device's results, a row for each kernel: its gain, its speed against torch, and what the whole model gained."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.record.store import was_applied
from qx.review import wording
from qx.review.gains import Gain
from qx.review.history import ReviewHistory

TORCH = ("torch_eager", "torch_compile")


@dataclass(frozen=True)
class Measurement:
    """Of code that runs today."""

    record: Experiment
    timing: CaseTiming
    side: Timing


@dataclass(frozen=True)
class Margin:
    """Another implementation's time over qx's, at each priority case where the two were timed in turns."""

    ratios: list[float]
    record: Experiment

    @property
    def mean(self) -> float:
        return geometric_mean(self.ratios)

    @property
    def scope(self) -> str:
        cases = wording.counted(len(self.ratios), "priority case")
        return f"The geometric mean of {cases}, from {min(self.ratios):.2f}× to {max(self.ratios):.2f}×"

    def as_json(self) -> dict[str, object]:
        return {"ratio": round(self.mean, 4), "cases": len(self.ratios), "measured_in": self.record.id}


@dataclass(frozen=True)
class KernelRow:
    gain: Gain
    wins: list[Experiment]
    """Those of the selection."""
    margins: dict[str, Margin]
    tried: int
    failed: int

    def as_json(self) -> dict[str, object]:
        return self.gain.as_json() | {"against": {name: each.as_json() for name, each in self.margins.items()}}


@dataclass(frozen=True)
class ModelGain:
    record: Experiment
    doubt: str | None

    @property
    def words(self) -> str:
        """What the model gained from qx's kernels."""
        if self.doubt:
            return f"not known today: {self.doubt}"
        comparison = self.record.comparison
        if self.ratio and comparison:
            return f"{self.ratio:.2f}× the speed without qx's kernels ({wording.rounds(comparison)})"
        return f"no gain is shown ({self.record.verdict})"

    @property
    def ratio(self) -> float | None:
        record = self.record
        measured = record.comparison.ratio if record.comparison and record.verdict == "RECORDED" else None
        return None if self.doubt else record.speedup or measured

    @property
    def times(self) -> list[str]:
        """A line for each case."""
        return [] if self.doubt else list(map(_model_times, self.record.timings))

    def as_json(self) -> dict[str, object]:
        facts = self.record.model_dump(include={"id", "title", "device", "verdict"})
        return facts | {"speedup": self.ratio, "doubt": self.doubt, "note": self.words}


@dataclass(frozen=True)
class Scoreboard:
    device: str
    rows: list[KernelRow]
    models: list[ModelGain]

    @property
    def baselines(self) -> list[str]:
        """Those of torch's that some kernel has been timed against."""
        return [name for name in TORCH if any(name in row.margins for row in self.rows)]

    @property
    def unmeasured(self) -> int:
        return sum(row.gain.unmeasured for row in self.rows)


def measurements(history: ReviewHistory, records: Sequence[Experiment]) -> list[Measurement]:
    """Of one kernel on one device, newest first. Only one driver, toolchain and host are taken: the newest."""
    found = [Measurement(each, *pair) for each in reversed(records) for pair in history.today.running(each)]
    return [each for each in found if wording.setup(each.record) == wording.setup(found[0].record)]


def margins(history: ReviewHistory, records: Sequence[Experiment]) -> dict[str, Margin]:
    benches = [record for record in records if any(timing.others for timing in record.timings)]
    newest: dict[str, dict[str, tuple[float, Experiment]]] = {}
    for each in measurements(history, benches):
        for name, other in each.timing.others.items() if each.timing.case.weight else ():
            if other.median_us > 0 and each.side.median_us > 0:
                ratio = other.median_us / each.side.median_us
                newest.setdefault(name, {}).setdefault(each.timing.case.label, (ratio, each.record))
    return {
        name: Margin([ratio for ratio, _ in cases.values()], next(iter(cases.values()))[1])
        for name, cases in newest.items()
    }


def model_gains(history: ReviewHistory, records: Sequence[Experiment]) -> list[ModelGain]:
    """The newest comparison of each model among one device's `records`."""
    newest = {each.title: each for each in records if wording.is_of_model(each)}
    return [ModelGain(each, history.today.doubt(each) or _outrun(history, each)) for each in newest.values()]


def _outrun(history: ReviewHistory, comparison: Experiment) -> str | None:
    """A comparison that names no files holds until qx changes any."""
    changes = [] if comparison.inputs else filter(was_applied, history.since(comparison))
    later = next((each for each in changes if history.device_of(each) == history.device_of(comparison)), None)
    return f"{later.id} has changed {later.kernel} since" if later else None


def _model_times(timing: CaseTiming) -> str:
    sides = {"with qx": timing.candidate, "without": timing.baseline, **timing.others}
    times = (f"{wording.baseline_name(name)} {wording.time(side.median_us)}" for name, side in sides.items() if side)
    return f"{timing.case.label}: {', '.join(times)}"
