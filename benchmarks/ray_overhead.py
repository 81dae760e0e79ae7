# SPDX-License-Identifier: MIT
"""Experiments per hour of `qx run --beam --ray local` against no Ray, on one device.

Both judge the same planted win on copies of the test kernel, and are timed from process start to exit. The builds are
cached, so experiments are short and Ray's start weighs more than it does in a night. A machine's speed drifts, so the
two take turns, in the order A B B A.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from beam.beams import add_kernel, family, patch_step, write_backlog
from support import PLANTED_SOURCE, commit_all, make_planted, qx_json

OPTIONS = {"without_ray": (), "ray_local": ("--ray", "local")}


def measure(root: Path, kernels: int, *options: str) -> tuple[float, list[dict]]:
    """One run's seconds and experiments."""
    make_planted(root)
    beam = []
    for name in (f"k{number}" for number in range(kernels)):
        add_kernel(root, name)
        beam.append(family(name, patch_step(root, name, path=PLANTED_SOURCE.replace("scale", name)), name))
    write_backlog(root, *beam)
    commit_all(root)
    started = time.monotonic()
    experiments = qx_json(root, "run", "--beam", "--no-model", *options)["experiments"]
    return time.monotonic() - started, experiments


def summary(runs: list[tuple[float, list[dict]]]) -> dict[str, object]:
    count = sum(len(experiments) for _, experiments in runs)
    ends = [[datetime.fromisoformat(each["finished"]) for each in experiments] for _, experiments in runs]
    return {
        "verdicts": Counter(each["verdict"] for _, experiments in runs for each in experiments),
        "seconds": [round(seconds, 1) for seconds, _ in runs],
        "per_hour": round(3600 * count / sum(seconds for seconds, _ in runs)),
        "per_hour_after_the_first": round(
            3600 * (count - len(runs)) / sum((times[-1] - times[0]).total_seconds() for times in ends)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, default=14, help="experiments in a run")
    parser.add_argument("--runs", type=int, default=4, help="for each side")
    options = parser.parse_args()
    runs = {name: [] for name in OPTIONS}
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "warm-up", 1)
        for turn in range(max(options.runs, 1)):
            for name in sorted(OPTIONS, reverse=turn % 2 == 0):
                runs[name].append(measure(Path(folder) / f"{name}{turn}", max(options.kernels, 2), *OPTIONS[name]))
    sides = {name: summary(own) for name, own in runs.items()}
    without, on_ray = sides.values()
    cost = {key: round(1 - on_ray[key] / without[key], 3) for key in ("per_hour", "per_hour_after_the_first")}
    print(json.dumps(sides | {"fewer_with_ray": cost}, indent=2))


if __name__ == "__main__":
    main()
