# SPDX-License-Identifier: MIT
"""The gates' time for the example's kernels, beside that of another checkout of qx."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

KERNELS = ("rms_norm", "softmax", "gemm")


def compare_gate_time(other: Path, root: Path, repeats: int) -> dict:
    """Each checkout gates its own example, and the two take turns. Start-up and compiling are left out."""
    checkouts = {"this": Path(__file__).parents[1], "other": other.resolve()}
    for name, checkout in checkouts.items():
        if not (root / name).exists():
            subprocess.run(
                [sys.executable, "-m", "qx", "init", "--example", root / name],
                env=_env(checkout),
                check=True,
                stdout=sys.stderr,
            )
    seconds = {name: {kernel: [] for kernel in KERNELS} for name in checkouts}
    for seed in range(repeats):
        for kernel in KERNELS:
            for name, checkout in checkouts.items():
                seconds[name][kernel].append(_gate_seconds(checkout, root / name, kernel, seed))
    totals = {name: sum(map(statistics.median, own.values())) for name, own in seconds.items()}
    return {"ratio": round(totals["this"] / totals["other"], 2), "seconds": seconds}


def _env(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout / "harness")}


def _gate_seconds(checkout: Path, workspace: Path, kernel: str, seed: int) -> float:
    command = [sys.executable, "-m", "qx", "-C", workspace, "gate", kernel, "--device", "cpu", "--seed", str(seed)]
    with subprocess.Popen(
        command, env=_env(checkout), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as qx:
        lines = {line.split()[0]: time.monotonic() for line in qx.stdout if line.strip()}
    if qx.returncode:
        raise SystemExit(f"{checkout}: qx gate {kernel} exited with {qx.returncode}")
    return round(lines["oracle"] - lines["gates"], 1)
