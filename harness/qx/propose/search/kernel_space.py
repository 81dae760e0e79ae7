# SPDX-License-Identifier: MIT
"""A kernel's variants as a space to search, and what earlier searches say about it."""

import math
import random
from collections.abc import Iterable, Sequence
from functools import partial

from qx.contract.devices.device import Device
from qx.contract.kernels.formula import FormulaError
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Experiment
from qx.contract.workspace import Kernel
from qx.propose.search.space import KnobGrid, Point, Space
from qx.propose.search.strategy import Times, fastest_first

_RECORDS_READ = 20
# In the units of `distance`, where a size twice as large counts 1.
_OTHER_DTYPE, _OTHER_SWITCH, _OTHER_MODEL = 1.0, 2.0, 8.0


class KernelSpace:
    """Translates between the search's points and the contract's settings."""

    def __init__(self, kernel: Kernel, device: Device, variants: Sequence[str], cases: Sequence[Case]) -> None:
        self.kernel, self.device, self._variants, self._cases = kernel, device, list(variants), cases
        self._knobs = [kernel.contract.variants[name].knobs for name in variants]
        routed = [rule.setting for rule in kernel.routing(device).rules]
        self.incumbents = [kernel.complete(setting) for setting in (*routed, Setting(variant=kernel.contract.default))]
        as_written = [kernel.complete(Setting(variant=name)) for name in variants]
        self.starts = self.points([*self.incumbents, *as_written])

    def at(self, point: Point) -> Setting:
        return Setting(variant=self._variants[point[0]], knobs=dict(zip(self._knobs[point[0]], point[1:], strict=True)))

    def points(self, settings: Iterable[Setting]) -> list[Point]:
        """Of those settings that have today's knobs."""
        return [
            (index, *(setting.knobs[name] for name in knobs))
            for setting in settings
            for index, knobs in enumerate(self._knobs)
            if setting.variant == self._variants[index] and setting.knobs.keys() == knobs.keys()
        ]

    def space(self, case: Case, rng: random.Random) -> Space:
        # Without routes, one setting has to serve every case.
        cases = [case] if self.kernel.contract.routed else self._cases
        limits = [{**case.values, **self.device.formula_values()} for case in cases]

        def allows(variant: str, knobs: dict[str, int]) -> bool:
            try:
                return all(self.kernel.contract.variants[variant].permits(values | knobs) for values in limits)
            except FormulaError:
                return False

        grids = [
            KnobGrid(knobs, partial(allows, name)) for name, knobs in zip(self._variants, self._knobs, strict=True)
        ]
        for point in self.starts:
            grids[point[0]].has(point[1:])
        return Space(grids, rng)

    def earlier(self, history: Sequence[Experiment], case: Case) -> list[Times]:
        """Earlier searches of this kernel on this class of device, each at its own case, the most alike first."""
        searches = [record for record in history if record.kernel == self.kernel.name and record.search]
        found: list[tuple[float, Times]] = []
        for record in reversed(searches[-_RECORDS_READ:]):
            device = record.environment.device if record.environment else None
            is_same = device.is_same_model(self.device) if device else record.device == self.device.name
            if is_same or (device and device.device_class == self.device.device_class):
                penalty = _OTHER_MODEL * (not is_same)
                by_case = self._times_by_case(record)
                most = max(map(len, by_case.values()), default=0)
                # Cases that only the finalists ran at say little about the space.
                found += [
                    (penalty + self.distance(case, label), times)
                    for label, times in by_case.items()
                    if len(times) > most / 2
                ]
        return [times for _, times in sorted(found, key=lambda pair: pair[0]) if fastest_first(times)]

    def _times_by_case(self, record: Experiment) -> dict[str, dict[Point, float | None]]:
        by_case: dict[str, dict[Point, float | None]] = {}
        failed: list[Point] = []
        for trial in record.search.trials if record.search else []:
            for point in self.points([trial.setting]):
                failed += [point] * (trial.status != "ok")
                for label, time_us in trial.times_us.items():
                    by_case.setdefault(label, {})[point] = time_us
        return {label: times | dict.fromkeys(failed) for label, times in by_case.items()}

    def distance(self, case: Case, label: str) -> float:
        dtype, *parts = label.split()
        sizes = {dim: int(size) for dim, _, size in (part.partition("=") for part in parts)}
        total = _OTHER_DTYPE * (dtype != case.dtype)
        for dim, size in case.shape.items():
            if self.kernel.contract.dims[dim].values or sizes.get(dim, 0) < 1:
                total += _OTHER_SWITCH * (sizes.get(dim) != size)
            else:
                total += abs(math.log2(size / sizes[dim]))
        return total
