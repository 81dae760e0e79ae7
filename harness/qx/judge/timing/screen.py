# SPDX-License-Identifier: MIT
"""Quick timings for a knob search. They choose a finalist; the verdict comes from the judge, on fresh data."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence

from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Trial
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.device.builds.builder import BuildFailure, Built, Entry
from qx.device.builds.units import Unit
from qx.device.inspection.loaded import worst_spill
from qx.device.worker import Worker, WorkerLost
from qx.judge.builds_ahead import BuildsAhead
from qx.judge.gates.expected.answers import Answer, fair_answer
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.placement import Misbehaved, Placement, require_room
from qx.judge.gates.runner import require_pass
from qx.judge.judge import Judge
from qx.judge.sides import Side

SAMPLES = range(5, 41)
SAMPLING_S = 0.04
# The device is kept this long at a time, or beside another qx each measurement would wait out a whole compile.
LEASE_S = 20
# The runtime keeps each kernel that it has compiled, so a worker is replaced after so many.
SETTINGS_PER_WORKER = 300


class Screen(contextlib.ExitStack):
    def __init__(self, judge: Judge, kernel: Kernel) -> None:
        super().__init__()
        self._session, self._kernel = judge.session, kernel
        self._side = Side(kernel.routing(judge.device))
        self._reference = Reference(kernel, judge.torch_device, judge.progress)
        self._rng = random.Random()
        self._answers: dict[str, Answer] = {}
        self._placements: dict[str, Placement] = {}
        self._asked: set[tuple[str, str]] = set()
        self._checked: set[tuple[str, str]] = set()
        self._first_with_code: dict[tuple[str, str], tuple[Setting, float]] = {}
        self._worker: Worker | None = None
        self._served: set[str] = set()
        self._last: Entry | None = None
        self._lease, self._lease_ends = self.enter_context(contextlib.ExitStack()), 0.0
        self._ahead = self.enter_context(BuildsAhead(judge.session))
        self.callback(self._stop_worker)

    def prepare(self, settings: Iterable[Setting], dtypes: Sequence[Dtype]) -> None:
        self._build(self._units(settings, dtypes))

    def prepare_ahead(self, settings: Iterable[Setting], dtypes: Sequence[Dtype]) -> None:
        self._ahead.add(self._units(settings, dtypes))

    def measure(self, setting: Setting, cases: Sequence[Case], hopeless_us: Mapping[str, float] = {}) -> Trial:
        if lacks := self._session.device.lacks(self._kernel.contract.variants[setting.variant].requires):
            return Trial(setting=setting, status=Reason.NEEDS_DEVICE, detail=f"needs {', '.join(lacks)}")
        units = self._units([setting], [case.dtype for case in cases])
        built = self._build(units)
        times_us = {}
        for case, unit in zip(cases, units, strict=True):
            entry, limit_us = built[unit], hopeless_us.get(case.label, math.inf)
            if isinstance(entry, BuildFailure):
                return Trial(setting=setting, status=entry.reason, detail=entry.diagnostic[:300])
            # A twin's time stands for a setting once. Asked again, it is measured.
            code = (self._session.builder.fingerprint(unit, entry), case.label)
            twin, twin_us = self._first_with_code.get(code, (setting, 0))
            is_repeat = (entry.symbol, case.label) in self._asked
            try:
                times_us[case.label] = (
                    twin_us if twin != setting and not is_repeat else self._time(entry, case, limit_us)
                )
            except Misbehaved as error:
                self._stop_worker()
                return Trial(setting=setting, status=Reason.WRONG_RESULT, detail=str(error))
            except WorkerLost as lost:
                self._stop_worker()
                self._session.self_test(" after a kernel hung or crashed")
                return Trial(setting=setting, status=lost.reason, detail=str(lost)[:300])
            self._asked.add((entry.symbol, case.label))
            self._first_with_code.setdefault(code, (setting, times_us[case.label]))
            if times_us[case.label] > limit_us:
                break
        return Trial(setting=setting, status="ok", times_us=times_us)

    def spill_bytes(self, setting: Setting, case: Case) -> int:
        """0 for what does not build, so that it is measured and its failure recorded."""
        [entry] = self._build(self._units([setting], [case.dtype])).values()
        return worst_spill(self._session, entry, case.dtype) if isinstance(entry, Entry) else 0

    def _time(self, entry: Entry, case: Case, limit_us: float) -> float:
        # Kernels of one name replace each other in a process.
        last, self._last = self._last, entry
        clashes = last and last.library != entry.library and (entry.global_names or last.global_names)
        if clashes or len(self._served) >= SETTINGS_PER_WORKER:
            self._stop_worker()
        if time.monotonic() > self._lease_ends:
            self._lease.close()
            self._lease.enter_context(self._session.hold(alone=True))
            self._lease_ends = time.monotonic() + LEASE_S
        placement = self._place(case, entry)
        self._served.add(entry.symbol)
        placement.call(entry)
        samples: list[float] = []
        end = time.monotonic() + SAMPLING_S
        while len(samples) < SAMPLES.start or (len(samples) < SAMPLES[-1] and time.monotonic() < end):
            samples.append(placement.call(entry).device_ns / 1e3)
            if min(samples) > limit_us * (1 if len(samples) > 1 else 2):
                return min(samples)
        if (entry.symbol, case.label) not in self._checked:
            require_pass(self._answers[case.label].against_oracle(placement.outputs(None)), "the fp64 oracle")
            self._checked.add((entry.symbol, case.label))
        if statistics.median(samples) <= 0:
            raise WorkerLost(Reason.CRASH, "the device's timestamps are zero or reversed")
        return round(statistics.median(samples), 3)

    def _place(self, case: Case, entry: Entry) -> Placement:
        if case.label not in self._answers:
            require_room(self._kernel, case, self._session.device)
            kept = sum(self._kernel.contract.element_count(each.problem.case) for each in self._answers.values())
            if kept > self._session.device.traits.kept_elements:
                self._answers.clear()
                self._stop_worker()
            self._answers[case.label] = fair_answer(self._reference, case, "signed", self._rng)
        if not self._worker:
            self._worker = self._session.start([entry])
            self._session.ready(self._worker, timed=True)
        if case.label not in self._placements:
            problem, slot = self._answers[case.label].problem, len(self._placements)
            self._placements[case.label] = Placement(self._worker, self._reference, problem, slot=slot)
        return self._placements[case.label]

    def _units(self, settings: Iterable[Setting], dtypes: Sequence[Dtype]) -> list[Unit]:
        return [self._side.unit((setting, dtype)) for setting in settings for dtype in dtypes]

    def _build(self, units: list[Unit]) -> dict[Unit, Built]:
        if not all(map(self._session.builder.find, units)):
            self._lease.close()
            self._lease_ends = 0
        return self._session.builder.build(units, progress=self._session.progress)

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
        self._placements.clear()
        self._served.clear()
