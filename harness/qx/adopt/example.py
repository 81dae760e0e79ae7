# SPDX-License-Identifier: MIT
"""`qx init --example`: a new git repository with the shipped kernels, untuned, and a backlog for them."""

import re
import shutil
from pathlib import Path
from string import Template

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.base.yamlfile import line_of
from qx.contract.devices.device import Device
from qx.device.discovery import best_device
from qx.git.process import run_git
from qx.record.documents import pages

# In a checkout, the kernels and guides here are links to the root's. A wheel holds the files themselves.
SHIPPED = Path(__file__).parent.parent / "example"
KERNELS = ("rms_norm", "softmax", "gemm")
# The commit is qx's own, so it needs neither the user's identity nor their signing key.
_AS_QX = ("-c", "user.name=qx", "-c", "user.email=qx@example.invalid", "-c", "commit.gpgsign=false")


def create_example(folder: Path, progress: Progress) -> Device:
    root = folder.resolve()
    _require_empty(root)
    progress.stage("finding this machine's device")
    device = best_device(root, progress)
    # Finding the device can take a while, and a failure below removes whatever the folder holds.
    _require_empty(root)
    existed = root.exists()
    try:
        for path, text in example_files(device.device_class).items():
            write_atomic(root / path, text)
        _commit_all(root)
    except BaseException:
        _take_back(root, keep_folder=existed)
        raise
    return device


def starter_files(project_name: str) -> dict[str, str]:
    """What every new workspace gets, by path: the four documents that qx keeps, and the two guides."""
    kept = {path: pages.starter(path, project_name) for path in pages.PATHS}
    return kept | _shipped("AGENTS.md", "perf/perf.md")


def example_files(device_class: str) -> dict[str, str]:
    files = starter_files("Example") | _shipped("perf/backlog.md", "perf/patches/*.diff", "kernels/common/*.hpp")
    for name in KERNELS:
        contract = f"kernels/{name}/kernel.yaml"
        files |= _shipped(contract, f"kernels/{name}/*.py", f"kernels/{name}/variants/*.?pp")
        files[contract] = _starting_from_plain(files[contract])
    settings = Template(_shipped("qx.yaml")["qx.yaml"]).substitute(device_class=device_class)
    # qx.yaml comes last, so that a folder that a kill left unfinished is no workspace.
    return files | {".gitignore": "/build/\n__pycache__/\n", "qx.yaml": settings}


def _shipped(*patterns: str) -> dict[str, str]:
    paths = [path for pattern in patterns for path in sorted(SHIPPED.glob(pattern))]
    return {path.relative_to(SHIPPED).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def _starting_from_plain(contract: str) -> str:
    lines = contract.split("\n")
    lines[line_of(contract, ["default"]) - 1] = "default: plain"
    return re.sub(r"(?m)^class_defaults:.*\n(?: .*\n)*", "", "\n".join(lines))


def _require_empty(root: Path) -> None:
    try:
        occupied = root.exists() and any(root.iterdir())
    except OSError as error:
        raise BadInput(f"{root}: cannot be a workspace ({error.strerror}). Name a new or empty folder.") from error
    if occupied:
        raise BadInput(f"{root}: not empty, and the example overwrites nothing. Name a new or empty folder.")


def _commit_all(root: Path) -> None:
    run_git(root, "init", "--quiet", "--initial-branch=main")
    run_git(root, "add", "--all", "--force")
    run_git(root, *_AS_QX, "commit", "--quiet", "--message", "chore: start the qx example")


def _take_back(root: Path, keep_folder: bool) -> None:
    """A folder that was there stays, since it may be a shell's working directory."""
    for path in list(root.iterdir()) if keep_folder else [root]:
        if path.is_file():
            path.unlink()
        else:
            shutil.rmtree(path, ignore_errors=True)
