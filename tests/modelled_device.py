# SPDX-License-Identifier: MIT
"""A device and a screen whose times come from a formula, on a clock of their own, so that a long tune takes no time."""

import random
from types import SimpleNamespace

from qx.contract.devices.device import Device
from qx.contract.records.experiment import Trial

DEVICE = Device(
    name="Modelled CPU",
    device_class="cpu",
    selector="opencl:cpu",
    backend="opencl",
    driver="1",
    tier="simd_fp32",
    fp16=False,
    fp64=True,
    bf16=False,
    atomic64=True,
    xmx=False,
    integrated=True,
    max_work_group=256,
    sub_group_sizes=(16, 32),
    local_memory_bytes=1 << 16,
    global_memory_bytes=1 << 32,
    max_allocation_bytes=1 << 30,
    cache_bytes=1 << 20,
    compute_units=2,
)


class ModelledScreen:
    def __init__(self, monkeypatch, time_us, noise=0.0):
        """`time_us(setting, case)` gives a time, or the status of a failure."""
        self.time_us, self.noise, self.rng = time_us, noise, random.Random(0)
        self.now, self.compiles, self.built, self.measured, self.ahead = 0.0, 0, set(), [], set()
        for module in ("tune", "meter"):
            monkeypatch.setattr(f"qx.propose.search.{module}.time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})

    def prepare(self, settings, dtypes):
        units = {(setting, dtype) for setting in settings for dtype in dtypes}
        if new := units - self.built - self.ahead:
            self.now += 7 + 0.04 * len(new)
            self.compiles += 1
        self.built |= units

    def prepare_ahead(self, settings, dtypes):
        self.ahead |= {(setting, dtype) for setting in settings for dtype in dtypes}

    def spill_bytes(self, setting, case):
        return 0

    def measure(self, setting, cases, hopeless_us):
        (case,) = cases
        assert (setting, case.dtype) in self.built, "measured before it was compiled"
        self.now += 0.25
        self.measured.append((setting, case))
        outcome = self.time_us(setting, case)
        if isinstance(outcome, str):
            return Trial(setting=setting, status=outcome, detail="planted")
        return Trial(
            setting=setting, status="ok", times_us={case.label: outcome * self.rng.lognormvariate(0, self.noise)}
        )
