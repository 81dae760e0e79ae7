# SPDX-License-Identifier: MIT
"""The data of one device's plots. Each figure is a record's own: none is multiplied up or carried over."""

from collections.abc import Sequence
from typing import Any

from qx.contract.devices.device import Roofline
from qx.contract.records.experiment import Experiment
from qx.review import wording
from qx.review.history import ReviewHistory
from qx.review.scoreboard import Measurement, measurements

_ABOVE_BANDWIDTH = (
    "it moves the contract's bytes faster than qx's bandwidth probe did. Part of its data may have stayed in a cache, "
    "or its mix of reads and writes suits the memory better"
)
_ABOVE_ARITHMETIC = (
    "it does the contract's FLOPs faster than qx's arithmetic probe did. It may skip some of them, "
    "use narrower types, or have run at a higher clock"
)


def current_times(history: ReviewHistory, records: Sequence[Experiment]) -> list[Measurement]:
    """The newest measurement of each priority case as it runs today, the weightiest case first."""
    newest = {each.timing.case.label: each for each in reversed(measurements(history, records))}
    timed = [each for each in newest.values() if each.timing.case.weight and each.side.median_us > 0]
    return sorted(timed, key=lambda each: (-each.timing.case.weight, -each.timing.bytes_moved))


def time_row(measurement: Measurement) -> dict[str, object]:
    return {
        "case": measurement.timing.case.label,
        "time": wording.time(measurement.side.median_us),
        "id": measurement.record.id,
    }


def rooflines(now: dict[str, list[Measurement]]) -> list[dict[str, Any]]:
    """One for each driver, toolchain and host, with each kernel at its weightiest case."""
    setups: dict[str, dict[str, Measurement]] = {}
    for kernel, cases in now.items():
        if cases:
            setups.setdefault(wording.setup(cases[0].record), {})[kernel] = cases[0]
    figures = []
    for label, kernels in setups.items():
        records = sorted((each.record for each in kernels.values()), key=lambda each: each.finished, reverse=True)
        if roofline := next((env.roofline for each in records if (env := each.environment) and env.roofline), None):
            points = [_point(kernel, each, roofline) for kernel, each in kernels.items()]
            figures.append({"label": label, "roofs": roofline.model_dump(), "points": points})
    return figures


def _rate(rate: float) -> str:
    """Three digits, as the plot's caption has them."""
    return f"{float(f'{rate:.3g}'):,.10g}"


def _point(kernel: str, measurement: Measurement, roofline: Roofline) -> dict[str, object]:
    timing, us = measurement.timing, measurement.side.median_us
    gbps, gflops = roofline.bandwidth_at(timing.bytes_moved), roofline.gflops_in(timing.case.dtype)
    if timing.bytes_moved / gbps >= timing.flops / gflops:
        roof, why = f"{'cache' if gbps > roofline.bandwidth_gbps else 'memory'}, {_rate(gbps)} GB/s", _ABOVE_BANDWIDTH
    else:
        unit = "matrix engines" if gflops > roofline.gflops else "vector units"
        roof, why = f"{unit}, {_rate(gflops)} GFLOP/s", _ABOVE_ARITHMETIC
    share = timing.floor_us(roofline) / us
    return time_row(measurement) | {
        "kernel": kernel,
        "intensity": timing.flops / timing.bytes_moved if timing.bytes_moved else 0,
        "gflops": timing.flops / us / 1e3,
        "share": f"{share:.{int(share < 0.1)}%}",
        "roof": roof,
        "above": why if round(share, 2) > 1 else "",
    }
