# SPDX-License-Identifier: MIT
"""Whether a device's own timer can be believed, judged against the host's clock on the worker's probes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from qx.contract.devices.device import Device
from qx.device.builds.builder import Entry
from qx.device.worker import Buffer, Sample, Worker

ClockName = Literal["tags", "cuda", "host"]

SAMPLES = 11
SOUND_SHARE = 0.8
# The host's clock adds a submission and a wait, so it bounds the device's from above, and on long work from below too.
LEAST_SHARE, MOST_SHARE, SLACK_US = 0.5, 1.5, 5
_SLOT = 1_000_000
_LONG_US, _MOST_ITEMS = 1000, 1 << 25


@dataclass(frozen=True)
class ClockReading:
    """One probe under both clocks."""

    by_device: Sequence[Sample]
    by_host: Sequence[Sample]

    @property
    def device_us(self) -> float:
        return statistics.median(sample.device_ns for sample in self.by_device) / 1e3

    @property
    def host_us(self) -> float:
        return statistics.median(sample.device_ns for sample in self.by_host) / 1e3

    @property
    def least_host_us(self) -> float:
        return min(sample.device_ns for sample in self.by_host) / 1e3


def own_clock(device: Device) -> ClockName:
    return "cuda" if device.backend == "cuda" else "tags"


def is_sound(sample: Sample) -> bool:
    """A timestamp now and then wraps or comes out of order."""
    return 0 < sample.device_ns <= 1.5 * sample.host_ns + 1e5


def read_clocks(worker: Worker, device: Device) -> tuple[ClockReading, ClockReading]:
    """On a one-element kernel, and on one that lasts about a millisecond."""

    def taken(clock: ClockName, probe: str, items: int, count: int = SAMPLES) -> list[Sample]:
        worker.use_clock(clock)
        worker.define(_SLOT, [items], [], [Buffer(4 * items, memoryview(bytes(4 * items))), Buffer(4 * items)])
        return [worker.call(_SLOT, Entry(probe)) for _ in range(1 + count)][1:]

    short = ClockReading(taken(own_clock(device), "launch", 1), taken("host", "launch", 1))
    items, long_us = 4096, max(_LONG_US, 4 * short.host_us)
    while items < _MOST_ITEMS and min(sample.device_ns for sample in taken("host", "fma", items, 2)) < 1e3 * long_us:
        items *= 2
    long = ClockReading(taken(own_clock(device), "fma", items), taken("host", "fma", items))
    worker.drop(_SLOT)
    return short, long


def clock_fault(short: ClockReading, long: ClockReading, *, queues_ahead: bool) -> str | None:
    """Why the device's timer is of no use. `queues_ahead`: the device is kept busy while the host submits a call."""
    samples = [*short.by_device, *long.by_device]
    if sum(map(is_sound, samples)) < SOUND_SHARE * len(samples):
        return "its timestamps are zero, reversed or beyond the host's"
    if short.device_us > MOST_SHARE * short.host_us + SLACK_US:
        return (
            f"it gives {short.device_us:.1f} us for a one-element kernel that the host sees end in {short.host_us:.1f}"
        )
    if not LEAST_SHARE * (long.least_host_us - short.host_us) <= long.device_us <= MOST_SHARE * long.host_us:
        return f"it gives {long.device_us:.0f} us for a kernel that takes {long.host_us:.0f} by the host's clock"
    if queues_ahead and sum(sample.ahead for sample in short.by_device) < len(short.by_device) / 2:
        return "the device starts a call before the host has submitted it, so the timer counts the submitting too"
    return None
