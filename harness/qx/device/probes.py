# SPDX-License-Identifier: MIT
"""The self-test and the roofline, both run by the worker's own kernels."""

import time

import numpy as np

from qx.contract.devices.device import Device, Roofline
from qx.device.builds.builder import Entry
from qx.device.worker import Buffer, Worker

SELF_TEST_SIZES = (1, 255, 256, 1000, 65536)
_GROUP = 64
_FLOPS_PER_ITEM = 2 * 16 * 1024
_PROBE_S = 0.08


def self_test_failure(worker: Worker) -> str | None:
    """Some back ends report success and write nothing, so the result is checked exactly."""
    # The device's timer has a check of its own, and a fallback.
    worker.use_clock("host")
    for size in SELF_TEST_SIZES:
        values = np.random.default_rng().integers(1, 1000, size, dtype=np.int32)
        sums = np.add.reduceat(values, np.arange(0, size, _GROUP))
        expected = np.repeat(sums, _GROUP)[:size] + np.arange(size)
        worker.define(0, [size], [], [Buffer(values.nbytes, values.data.cast("B")), Buffer(values.nbytes)])
        worker.call(0, Entry("self_test"))
        results = np.frombuffer(worker.read(0, 1)[0], np.int32)
        # Where nothing is copied back, the worker's buffer still holds the input. One value is its own sum.
        if np.isin(results, (0, -1)).all() or (size > 1 and np.array_equal(results, values)):
            return "the driver accepted a kernel, but no result came back"
        if wrong := np.count_nonzero(results != expected):
            return f"{wrong} of {size} results were wrong"
    return None


def measure_roofline(worker: Worker, device: Device) -> Roofline:
    largest = min(device.traits.probe_bytes, device.max_allocation_bytes)
    data = np.random.default_rng().random(largest // 4, dtype=np.float32).data.cast("B")
    rates = []
    for size in (largest // 256, largest // 64, largest // 16, largest // 4, largest):
        worker.define(0, [size], [], [Buffer(size, data[:size]), Buffer(size)])
        rates.append((2 * size, max(2 * size / _best_ns(worker, "copy"), size / _best_ns(worker, "read"))))
    items = min(device.compute_units * 8192, largest // 4)
    worker.define(0, [items], [], [Buffer(4 * items, data[: 4 * items]), Buffer(4 * items)])
    gflops = items * _FLOPS_PER_ITEM / _best_ns(worker, "fma")
    return Roofline(
        bandwidth_gbps=round(rates[-1][1], 1),
        gflops=round(gflops, 1),
        launch_us=round(_best_ns(worker, "launch") / 1e3, 2),
        bandwidth_by_bytes=[(size, round(gbps, 1)) for size, gbps in rates],
    )


def _best_ns(worker: Worker, probe: str) -> int:
    """A ceiling is the best that the device did, so noise can only lower it."""
    worker.call(0, Entry(probe))
    samples: list[int] = []
    end = time.monotonic() + _PROBE_S
    while len(samples) < 7 or time.monotonic() < end:
        samples.append(worker.call(0, Entry(probe)).device_ns)
    return min((sample for sample in samples if sample > 0), default=1)
