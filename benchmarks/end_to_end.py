# SPDX-License-Identifier: MIT
"""The example from start to finish, as a user runs it: wins, time to a first verdict, memory, and a second run.

python benchmarks/end_to_end.py [--budget 10m] [--keep DIR]
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

QX = Path(sys.executable).with_name("qx")


def resident_bytes(root: psutil.Process) -> int:
    """Summed over all processes, so shared pages count once for each: an upper bound."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def run_beam(workspace: Path, budget: str) -> tuple[dict, dict]:
    command = [QX, "-C", workspace, "run", "--beam", "--no-model", "--budget", budget, "--json"]
    started, peak, first = time.monotonic(), 0, None
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            if first is None and any(workspace.glob("perf/results/*/*/experiments/*.json")):
                first = round(time.monotonic() - started, 1)
            time.sleep(0.25)
        output.seek(0)
        result = json.load(output)
    figures = {
        "seconds": round(time.monotonic() - started, 1),
        "first_verdict_s": first,
        "peak_gb": round(peak / 1e9, 2),
    }
    return result, figures | {"status": process.returncode, "stop_reason": result.get("stop_reason")}


def seconds_for(*arguments: str | Path) -> float:
    def once() -> float:
        started = time.monotonic()
        subprocess.run([QX, *arguments], check=True, capture_output=True)
        return time.monotonic() - started

    return round(statistics.median(once() for _ in range(7)), 3)


def work_of(result: dict) -> set[tuple]:
    return {(each["family"], each["step"], json.dumps(each["patch"])) for each in result["experiments"] if each["step"]}


def measure(workspace: Path, budget: str, second_budget: str) -> dict:
    subprocess.run([QX, "init", "--example", workspace], check=True, stdout=sys.stderr)
    first, figures = run_beam(workspace, budget)
    second, _ = run_beam(workspace, second_budget)
    wins = [each for each in first["experiments"] if each["speedup"]]
    finished = {work[:2] for work in work_of(first)}
    return figures | {
        "experiments": len(first["experiments"]),
        "wins": [{key: each[key] for key in ("kernel", "verdict", "speedup", "device")} for each in wins],
        "second_run_experiments": len(second["experiments"]),
        "second_run_repeats": sum(work[:2] in finished for work in work_of(second)),
        "help_s": seconds_for("--help"),
        "notebook_index_s": seconds_for("-C", workspace, "notebook", "index"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--second-budget", default="3m")
    parser.add_argument("--keep", type=Path, help="make the workspace here, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(options.keep or Path(folder), options.budget, options.second_budget), indent=2))
