# SPDX-License-Identifier: MIT
"""Experiments per hour of `qx run --beam --ray local` against no Ray, on one device.

Both judge the same planted win on copies of the test kernel, and are timed from process start to exit. The builds are
cached, so experiments are short and Ray's start weighs more than it does in a night.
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
from loop.beams import add_kernel, family, patch_step, write_backlog
from support import PLANTED_SOURCE, commit_all, make_planted, qx_json


def measure(root: Path, kernels: int, *options: str) -> dict[str, object]:
    make_planted(root)
    beam = []
    for name in (f"k{number}" for number in range(kernels)):
        add_kernel(root, name)
        beam.append(family(name, patch_step(root, name, path=PLANTED_SOURCE.replace("scale", name)), name))
    write_backlog(root, *beam)
    commit_all(root)
    started = time.monotonic()
    experiments = qx_json(root, "run", "--beam", "--no-model", *options)["experiments"]
    seconds = time.monotonic() - started
    first, last = (datetime.fromisoformat(experiments[at]["finished"]) for at in (0, -1))
    return {
        "verdicts": Counter(each["verdict"] for each in experiments),
        "seconds": round(seconds, 1),
        "per_hour": round(3600 * len(experiments) / seconds),
        "per_hour_after_the_first": kernels > 1 and round(3600 * (kernels - 1) / (last - first).total_seconds()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, default=20)
    kernels = max(parser.parse_args().kernels, 2)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "warm-up", 1)
        without, on_ray = measure(Path(folder) / "a", kernels), measure(Path(folder) / "b", kernels, "--ray", "local")
    cost = {key: round(1 - on_ray[key] / without[key], 3) for key in ("per_hour", "per_hour_after_the_first")}
    print(json.dumps({"without_ray": without, "ray_local": on_ray, "fewer_with_ray": cost}, indent=2))


if __name__ == "__main__":
    main()
