# SPDX-License-Identifier: MIT
"""A tune's use of the device: what it has measured, what that costs, and when another compile pays."""

import math
import os
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from qx.base.progress import Progress
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Trial
from qx.device.builds.units import make_unit
from qx.device.inspection.facts import TOLERATED_SPILL_BYTES
from qx.propose.search.kernel_space import KernelSpace
from qx.propose.search.space import Point
from qx.propose.search.strategy import FIRST_DRAWS, Times, fastest_first

# Until they are measured. A compile is mostly the reading of SYCL's headers, whatever the number of settings.
_COMPILE_S, _CACHED_S, _MEASURE_S = 10.0, 0.5, 0.3
UNITS_PER_CORE = 64
_SMALLEST_BATCH = 24
_FIRST_BATCH = 48
_GROWTH = 6
# More are compiled than get measured, so that the model has a choice until the next compile.
_COMPILED_PER_MEASURED = 3
_HOPELESS = 1.5
_DETAIL_CHARACTERS = 400


class Screener(Protocol):
    """What a tune needs of `qx.judge.timing.screen.Screen`, which this layer may not import."""

    def prepare(self, settings: Sequence[Setting], dtypes: Sequence[Dtype], /) -> None: ...

    def prepare_ahead(self, settings: Sequence[Setting], dtypes: Sequence[Dtype], /) -> None: ...

    def measure(self, setting: Setting, cases: Sequence[Case], hopeless_us: Mapping[str, float], /) -> Trial: ...

    def spill_bytes(self, setting: Setting, case: Case, /) -> int: ...


class Meter:
    def __init__(self, screen: Screener, progress: Progress, seconds: float) -> None:
        self.screen, self.progress = screen, progress
        self.started = time.monotonic()
        self.deadline = self.started + min(seconds, progress.seconds_left)
        self.cores = len(os.sched_getaffinity(0))
        self.trials: dict[Setting, Trial] = {}
        self.compile_s = _COMPILE_S
        self.screen_s = 0.0
        """All time spent in the screen. The rest is the search's own."""
        self._first_measures_s: list[float] = []
        self.prepared: set[Setting] = set()
        self.setting_s = 0.0
        """What the last compile took for each new setting."""

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def measure_s(self) -> float:
        return statistics.median(self._first_measures_s[-32:] or [_MEASURE_S])

    def has_time(self) -> bool:
        return self.seconds_left > 2 * self.measure_s

    def prepare(self, settings: Iterable[Setting], dtypes: Sequence[Dtype]) -> None:
        started = time.monotonic()
        self.screen.prepare(settings := list(dict.fromkeys(settings)), dtypes)
        spent = time.monotonic() - started
        if new := {*settings} - self.prepared:
            self.prepared, self.setting_s = self.prepared | new, spent / len(new)
        self.screen_s += spent
        # One batch from the cache may be luck. Where all are, as with a pack, the model soon chooses freely.
        self.compile_s = max(spent, self.compile_s / 3, _CACHED_S)

    def time_us(self, setting: Setting, case: Case, hopeless_us: float = math.inf) -> float | None:
        self.progress.check()
        started = time.monotonic()
        trial = self.screen.measure(setting, [case], {case.label: hopeless_us} if hopeless_us < math.inf else {})
        spent = time.monotonic() - started
        self.screen_s += spent
        if setting not in self.trials:
            self._first_measures_s.append(spent)
        known = self.trials.setdefault(setting, trial)
        outcome = trial if known.status == "ok" else known
        self.trials[setting] = outcome.replace(
            times_us=known.times_us | trial.times_us, detail=outcome.detail[:_DETAIL_CHARACTERS]
        )
        return trial.times_us.get(case.label) if trial.status == "ok" else None

    def has_failed(self, setting: Setting) -> bool:
        return setting in self.trials and self.trials[setting].status != "ok"


class DeviceEvaluator:
    """The search at one case, until `spare_s` before the tune's end."""

    def __init__(
        self,
        meter: Meter,
        kernel_space: KernelSpace,
        case: Case,
        dtypes: Sequence[Dtype],
        spare_s: float,
        patience: float = math.inf,
    ) -> None:
        self._meter, self._kernel_space, self._case, self._dtypes = meter, kernel_space, case, dtypes
        self._spare_s, self._patience = spare_s, patience
        self._compiled_at = time.monotonic()
        self._coming: list[Point] = []
        self._best_us = math.inf
        self.compiled: list[Point] = []

    @property
    def _seconds_left(self) -> float:
        return self._meter.seconds_left - self._spare_s

    @property
    def _can_overlap(self) -> bool:
        return not self._kernel_space.device.traits.is_host and self._seconds_left > 2 * self._meter.compile_s

    def goes_on(self, times: Times) -> bool:
        leaders = fastest_first(times)
        if leaders and len(times) - list(times).index(leaders[0]) > self._patience:
            return False
        # The first compile is never thrown away unmeasured, however long it took.
        needs_first_draws = len(times) < FIRST_DRAWS and len(self._meter.trials) < FIRST_DRAWS
        return needs_first_draws or self._seconds_left > self._meter.measure_s

    def batch_size(self, waiting: int) -> int:
        meter, size = self._meter, self._usual_batch_size(waiting)
        kernel = self._kernel_space.kernel
        build, default = kernel.contract.build, Setting(variant=kernel.contract.default)
        if build.shipped_flags is None or not (
            build.libraries or make_unit(kernel, default, self._case.dtype).stands_alone
        ):
            return size
        # Such a file may cost as much for each setting as a whole batch does, so batches start small.
        affordable = self._seconds_left / 2 / meter.setting_s if meter.setting_s else 0
        return min(size, max(meter.cores + 1, min(_GROWTH * len(meter.prepared), int(affordable))))

    def _usual_batch_size(self, waiting: int) -> int:
        meter = self._meter
        if not meter.trials:
            return _FIRST_BATCH if not waiting else 0
        # The first model is worth compiling for soon. After that, measuring gets twice the time that compiling does.
        pause_s = meter.compile_s * (1 if len(self.compiled) <= _FIRST_BATCH else 2)
        if self._can_overlap:
            pause_s = meter.compile_s / (1 if self._coming else 3)
        is_early = time.monotonic() - self._compiled_at < pause_s
        if (is_early and waiting) or self._seconds_left < meter.compile_s * (2 if waiting else 1.2):
            return 0
        wanted = _COMPILED_PER_MEASURED * meter.compile_s / max(meter.measure_s, 1e-3)
        return round(max(_SMALLEST_BATCH, min(wanted, UNITS_PER_CORE * meter.cores / len(self._dtypes))))

    def prepare(self, points: Sequence[Point]) -> list[Point]:
        """With a GPU, `points` compile while it measures the batch before them, which is what becomes ready now."""
        meter, kernel_space = self._meter, self._kernel_space
        later = [point for point in points if point not in self._coming] if self._can_overlap and self.compiled else []
        ready = self._coming if later else [*self._coming, *points]
        if later and not ready and all(kernel_space.at(point) in meter.trials for point in self.compiled):
            ready, later = later, []
        meter.prepare([*kernel_space.incumbents, *map(kernel_space.at, ready)], self._dtypes)
        if later:
            meter.screen.prepare_ahead([kernel_space.at(point) for point in later], self._dtypes)
        self._coming, self._compiled_at = later, time.monotonic()
        self.compiled += ready
        return ready

    def spill_bytes(self, point: Point) -> int:
        """0 for a spill that is tolerated, and for what runs now, by which the others are measured."""
        meter, setting = self._meter, self._kernel_space.at(point)
        if not self._kernel_space.device.traits.reports_spills or setting in self._kernel_space.incumbents:
            return 0
        started = time.monotonic()
        spilled = meter.screen.spill_bytes(setting, self._case)
        meter.screen_s += time.monotonic() - started
        return spilled if spilled > TOLERATED_SPILL_BYTES else 0

    def measure(self, point: Point) -> float | None:
        meter, setting = self._meter, self._kernel_space.at(point)
        meter.progress.stage(f"searching at {self._case.label}", len(meter.trials))
        if meter.has_failed(setting):
            return None
        time_us = meter.time_us(setting, self._case, _HOPELESS * self._best_us)
        self._best_us = min(self._best_us, time_us or math.inf)
        return time_us
