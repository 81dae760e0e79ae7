# SPDX-License-Identifier: MIT
"""A run's figures in QuixiCore's schema 1, for the repository's own tools. qx never reads them back."""

import json
import platform
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.contract.repository import ResultLabels
from qx.contract.workspace import Workspace
from qx.record.landing.manifest import read_operations

Row = dict[str, object]
_RUN_FILE, _ROWS_FILE = "run.json", "results.jsonl"
INTERCHANGE_FILES = (_RUN_FILE, _ROWS_FILE)


def write_interchange(workspace: Workspace, run_folder: Path, experiments: Sequence[Experiment]) -> list[Path]:
    """Rewrites run.json and results.jsonl from the run's experiments, oldest first."""
    labels = workspace.settings.repository.results
    if labels is None or not experiments:
        return []
    formats = _formats(workspace)
    # Their tools pair rows on this key, so the newest measurement of the incumbent stands for all.
    rows = {
        json.dumps([row["kernel"], row["variant"], row["shape"], row["dtype"]]): row
        for experiment in experiments
        for row in _rows(experiment, formats.get(experiment.kernel or ""))
    }
    contents = {
        run_folder / _RUN_FILE: json.dumps(_run(labels, run_folder.name, experiments), indent=2) + "\n",
        run_folder / _ROWS_FILE: "".join(json.dumps(row) + "\n" for row in rows.values()),
    }
    for path, content in contents.items():
        write_atomic(path, content)
    return list(contents)


def _formats(workspace: Workspace) -> dict[str, str]:
    try:
        return {name: operation.format for name, operation in read_operations(workspace).items()}
    except BadInput:
        return {}  # A manifest in the middle of someone's edit must not cost a record.


def _run(labels: ResultLabels, run_id: str, experiments: Sequence[Experiment]) -> Row:
    timings = [timing for experiment in experiments for timing in experiment.timings]
    environment = next((experiment.environment for experiment in experiments if experiment.environment), None)
    run: Row = {
        "schema": 1,
        **labels.model_dump(),
        "run_id": run_id,
        "git": experiments[0].commit,
        "timestamp": experiments[0].finished.isoformat(timespec="seconds"),
        "warmup": min((timing.warmups for timing in timings), default=None),
        "iters": min((sum(map(len, timing.baseline.samples_us)) for timing in timings), default=None),
        "os": platform.system(),
        "arch": platform.machine(),
        "device": experiments[0].device,
        "tool": "qx",
    }
    if environment:
        run |= {"compiler": environment.compiler, "driver": environment.device.driver, "host": environment.host}
    return run


def _rows(experiment: Experiment, quant_format: str | None) -> Iterator[Row]:
    common: Row = {
        "schema": 1,
        "kernel": experiment.kernel or "none",
        "notes": f"qx experiment {experiment.id}: {experiment.verdict} ({experiment.reason})",
        **({"format": quant_format} if quant_format else {}),
    }
    candidate = f"qx-{experiment.id}"
    if not experiment.timings:
        # Not `fail`, which there means that the whole run is no evidence.
        untimed = {"shape": {}, "dtype": "none", "status": "skip", "skip_reason": experiment.explanation}
        yield common | {"variant": candidate} | untimed
    for timing in experiment.timings:
        yield common | {"variant": "qx-incumbent"} | _measured(timing, timing.baseline)
        if timing.candidate:
            against = {"ms": timing.baseline.median_us / 1e3}
            if experiment.speedup and timing.ratio:
                against["speedup"] = timing.ratio
            checked = {"check_passed": True} if {"pass"} == {*map(experiment.gates.get, ("oracle", "parity"))} else {}
            row = common | {"variant": candidate, "baselines": {"qx-incumbent": against}} | checked
            yield row | _measured(timing, timing.candidate)


def _measured(timing: CaseTiming, side: Timing) -> Row:
    samples = [sample for samples in side.samples_us for sample in samples]
    low_us, high_us = side.range_us
    return {
        "shape": timing.case.shape,
        "dtype": timing.case.dtype,
        "status": "ok",
        "setting": side.setting,
        "warmup": timing.warmups,
        "iters": len(samples),
        "target_ms": side.median_us / 1e3,
        "target_min_ms": low_us / 1e3,
        "target_max_ms": high_us / 1e3,
        "target_spread": high_us / low_us,
        "target_cv": statistics.pstdev(samples) / statistics.fmean(samples),
        "gbps": timing.bytes_moved / side.median_us / 1e3,
        "gflops": timing.flops / side.median_us / 1e3,
    }
