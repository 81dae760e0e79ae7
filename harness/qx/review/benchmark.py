# SPDX-License-Identifier: MIT
"""A record of `qx bench`, as rows of JSON and as a table."""

from typing import Any

from qx.contract.records.experiment import CaseTiming, Experiment
from qx.record.documents.entry import figure
from qx.review.wording import Grid


def rows(experiment: Experiment) -> list[dict[str, Any]]:
    return [_row(experiment, timing) for timing in experiment.timings]


def _row(experiment: Experiment, timing: CaseTiming) -> dict[str, Any]:
    assert experiment.environment and experiment.environment.roofline
    median_us = timing.baseline.median_us
    floor_us = timing.floor_us(experiment.environment.roofline)
    fastest = timing.fastest_other
    return {
        "kernel": experiment.kernel,
        "dtype": timing.case.dtype,
        "shape": timing.case.shape,
        "median_us": median_us,
        "range_us": timing.baseline.range_us,
        "baselines": {name: other.median_us for name, other in timing.others.items()},
        "missing": timing.missing,
        "fastest_baseline": fastest,
        "ratio": round(timing.others[fastest].median_us / median_us, 4) if fastest else None,
        "roofline_share": float(f"{floor_us / median_us:.4g}"),
        "gbps": float(f"{timing.bytes_moved / median_us / 1e3:.4g}"),
        "gflops": float(f"{timing.flops / median_us / 1e3:.4g}"),
        "setting": timing.baseline.setting,
        "route": experiment.route,
        "experiment": experiment.id,
    }


def grid(experiment: Experiment) -> Grid:
    names = list(dict.fromkeys(name for timing in experiment.timings for name in timing.others))
    cells = [
        [
            timing.case.label,
            figure(row["median_us"]),
            *(figure(row["baselines"][name]) if name in timing.others else "–" for name in names),
            f"{row['ratio']:.2f}x" if row["ratio"] else "",
            f"{row['roofline_share']:.0%}",
        ]
        for timing, row in zip(experiment.timings, rows(experiment), strict=True)
    ]
    return Grid(["case", "qx", *names, "ratio", "roofline"], cells)


def absences(experiment: Experiment) -> list[str]:
    reasons = (f"No {name}: {why}" for timing in experiment.timings for name, why in timing.missing.items())
    return list(dict.fromkeys(reasons))
