# SPDX-License-Identifier: MIT
"""What tests of every layer share: a real workspace with a planted gain, and the real `qx` and `git` commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parent.parent
SHARED_DATA = PROJECT.parent / "shared" / "data"
PLANTED_SOURCE = "kernels/scale/variants/plain.cpp"
# What the worker reports of a device.
CPU_REPORT = {
    "name": "A CPU",
    "vendor_id": 0x8086,
    "is_cpu": True,
    "is_gpu": False,
    "backend": "opencl",
    "driver": "1.0",
    "fp16": True,
    "fp64": True,
    "atomic64": True,
    "matrix_fp16": False,
    "matrix_bf16": False,
    "max_work_group": 1024,
    "sub_group_sizes": [8, 16, 32],
    "local_memory_bytes": 1 << 16,
    "global_memory_bytes": 1 << 34,
    "max_allocation_bytes": 1 << 32,
    "cache_bytes": 1 << 20,
    "compute_units": 2,
}


def git(root, *arguments):
    return subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True, text=True).stdout


def qx(root, *arguments, status=0, **options):
    command = [sys.executable, "-m", "qx", "-C", str(root), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result


def qx_json(root, *arguments, **options):
    return json.loads(qx(root, *arguments, "--json", **options).stdout)


def commit_all(root, message="chore: set up the test"):
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", message)


def share_builds(root):
    """Points the workspace at one build cache for all tests, so that a source compiles once."""
    cache = PROJECT / "build" / "test-cache"
    cache.mkdir(parents=True, exist_ok=True)
    (root / "build").mkdir(exist_ok=True)
    (root / "build" / "qx").symlink_to(cache)


def make_planted(root, name="planted"):
    """A committed workspace whose kernel `scale` is several times faster with kRepeats = 1 than with its 16."""
    shutil.copytree(PROJECT / "tests" / "workspaces" / name, root)
    git(root, "init", "-q", "-b", "main")
    git(root, "config", "user.name", "qx tests")
    git(root, "config", "user.email", "tests@example.invalid")
    commit_all(root)
    share_builds(root)
    return root


def with_repeats(root, repeats):
    """The planted source with another number of repeats: 1 wins, 96 loses."""
    return (root / PLANTED_SOURCE).read_text().replace("kRepeats = 16", f"kRepeats = {repeats}")


def without_knob_choices(root):
    """Leaves the planted gain to an author, as a run would first tune the incumbent."""
    contract = root / "kernels/scale/kernel.yaml"
    contract.write_text(contract.read_text().replace("[1, 16, 96]", "[16]"))
