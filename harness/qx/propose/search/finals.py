# SPDX-License-Identifier: MIT
"""The search's leaders and the incumbent, measured again in turns at every case."""

import math
import random
import statistics
from collections.abc import Iterable, Sequence

from qx.contract.devices.device import Device
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel
from qx.propose.routes.table import Region, derive
from qx.propose.search.meter import Meter

_ROUNDS_AT_MOST = 5
# A setting this far behind the leader at a case is not measured there again.
_OUT_OF_REACH = 1.25
_NOISE_AT_MOST = 0.1
# Of the time left, what further rounds leave for sizes in between and crossovers.
_KEPT_FOR_SIZES = 0.4


class Finals:
    def __init__(self, kernel: Kernel, device: Device, cases: Sequence[Case], meter: Meter, rng: random.Random) -> None:
        self.kernel, self.cases, self.meter = kernel, list(cases), meter
        self._device, self._rng, self._routing = device, rng, kernel.routing(device)
        self._times_us: dict[Case, dict[Setting, list[float]]] = {}
        self._passed: set[tuple[Case, Setting]] = set()

    def permits(self, setting: Setting, case: Case) -> bool:
        return self.kernel.permits(setting, case, self._device)

    def run(self, finalists: Sequence[Setting]) -> None:
        """One round always; more while there is time, among the settings that can still be chosen."""
        spare_s = 0.0
        for number in range(_ROUNDS_AT_MOST):
            for done, case in enumerate(self.cases):
                if number and self.meter.seconds_left < spare_s + self.meter.measure_s:
                    return
                self.meter.progress.stage("comparing the leaders", done, len(self.cases))
                if not case.weight:
                    compared = self._in_reach(other for other in self.cases if other.weight)
                else:
                    compared = self._in_reach([case]) if number else list(finalists)
                self._round(case, compared)
            spare_s = spare_s or max(0, self.meter.seconds_left) * _KEPT_FOR_SIZES

    def _in_reach(self, cases: Iterable[Case]) -> list[Setting]:
        return [
            setting
            for gains in map(self.gains, cases)
            for setting, gain in gains.items()
            if gain * _OUT_OF_REACH >= max(1, *gains.values())
        ]

    def _round(self, case: Case, settings: Iterable[Setting]) -> None:
        incumbent = self._routing.setting_for(case)
        others = [s for s in dict.fromkeys(settings) if s != incumbent and self.permits(s, case)]
        compared = [incumbent, *others] if others else []
        self._rng.shuffle(compared)
        for setting in compared:
            if not self.meter.has_failed(setting) and (time_us := self.meter.time_us(setting, case)):
                self._times_us.setdefault(case, {}).setdefault(setting, []).append(time_us)

    def gains(self, case: Case) -> dict[Setting, float]:
        """A setting that failed anywhere has none. Of two times the lower counts, as noise only ever adds."""
        incumbent = self._routing.setting_for(case)
        times_us = {s: statistics.median_low(times) for s, times in self._times_us.get(case, {}).items()}
        usable = [setting for setting in times_us if incumbent in times_us and not self.meter.has_failed(setting)]
        return {setting: times_us[incumbent] / times_us[setting] for setting in usable} | {incumbent: 1.0}

    @property
    def margin(self) -> float:
        """The least difference worth acting on: the judge's bar, or the scatter of repeated times if that is larger."""
        scatters = [
            statistics.stdev(map(math.log, times))
            for case, by_setting in self._times_us.items()
            for times in by_setting.values()
            if case.weight and len(times) > 1
        ]
        return max(self.kernel.rules.knob_bar, min(statistics.median(scatters or [0]), _NOISE_AT_MOST))

    def table(self) -> list[Region]:
        gains = {case: self.gains(case) for case in self.cases}
        for case, setting in self._passed:
            if setting in gains[case]:
                gains[case][setting] = max(1, gains[case][setting])
        return derive(self.kernel.contract, gains, self.permits, self.margin, self.margin)

    def check_between(self, setting: Setting, case: Case) -> None:
        """Adds `case` as a guard. A loss there counts only if it shows again, and beyond the noise."""
        self.cases.append(case)
        for _ in range(3):
            self._round(case, [setting])
            if self.gains(case).get(setting, 0) * (1 + self.margin) >= 1:
                self._passed.add((case, setting))
                return

    def is_fastest(self, setting: Setting, case: Case, others: Sequence[Setting]) -> bool:
        for _ in range(2):
            self._round(case, [setting, *others])
        gains = self.gains(case)
        return gains.get(setting, 0) >= max(gains.values())

    def overall_gain(self, served: dict[Case, Setting]) -> float:
        """The weighted geometric mean over the priority cases among `served`. 0 if one of them has no time."""
        gains = {case: self.gains(case).get(setting, 0) for case, setting in served.items() if case.weight}
        total = sum(case.weight for case in gains)
        return float(math.prod(gain ** (case.weight / total) for case, gain in gains.items()))

    def best_for_all(self, finalists: Sequence[Setting]) -> Setting | None:
        """For a kernel without routes. One that loses at a case is chosen only if all do, and the judge says so."""

        def merit(setting: Setting) -> tuple[bool, float]:
            harmless = all(self.gains(case).get(setting, 0) * (1 + self.margin) >= 1 for case in self.cases)
            return harmless, self.overall_gain(dict.fromkeys(self.cases, setting))

        return max((setting for setting in finalists if merit(setting)[1] > 1 + self.margin), key=merit, default=None)
