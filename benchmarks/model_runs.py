# SPDX-License-Identifier: MIT
"""What the benchmarks of a run with a model share: the planted workspace, the real `qx run`, and its checks."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from beam.beams import add_kernel, write_backlog
from support import commit_all, make_planted, without_knob_choices


def make_workspace(folder: Path, families: list[str], **models: object) -> Path:
    """`scale` has no knob to tune, so its gain is left to the author. Its twin `other` has one."""
    root = make_planted(folder / "planted")
    add_kernel(root, "other")
    without_knob_choices(root)
    with (root / "qx.yaml").open("a") as settings:
        settings.write(f"models: {json.dumps(models)}\n")
    write_backlog(root, *families)
    commit_all(root)
    return root


def run_command(root: Path, *options: str) -> list[str]:
    return [sys.executable, "-m", "qx", "-C", str(root), "run", "--beam", "--device", "cpu", "--json", *options]


def run_beam(root: Path, *options: str) -> tuple[dict, int]:
    """The run's JSON and its exit status. Its lines go to the terminal."""
    done = subprocess.run(run_command(root, *options), stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout), done.returncode


def conclude(figures: dict[str, object], checks: dict[str, bool]) -> None:
    print(json.dumps(figures | {"checks": checks}, indent=2))
    sys.exit(not all(checks.values()))
