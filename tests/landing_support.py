# SPDX-License-Identifier: MIT
"""Made-up experiments on the planted workspace, for tests of what happens to them after the judge."""

from contextlib import contextmanager

from qx.base.files import digest
from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Environment, Experiment, Timing
from qx.contract.workspace import Workspace
from qx.record.documents import pages
from qx.record.recorder import open_recorder
from support import PLANTED_SOURCE, commit_all, git

CONTRACT, REFERENCE = "kernels/scale/kernel.yaml", "kernels/scale/reference.py"
ROUTE = "kernels/scale/routes/test-cpu.yaml"
ROUTE_TEXT = "device: Test CPU\nclass: cpu\nrules:\n- {variant: plain, knobs: {kRepeats: 1}}\n"
DEVICE = Device(
    **dict.fromkeys(["fp16", "fp64", "bf16", "atomic64", "xmx", "integrated"], False),
    **dict.fromkeys(["local_memory_bytes", "global_memory_bytes", "max_allocation_bytes", "cache_bytes"], 1 << 20),
    name="Test CPU",
    device_class="cpu",
    selector="opencl:0",
    backend="opencl",
    driver="1.0",
    tier="scalar",
    max_work_group=256,
    sub_group_sizes=(8,),
    compute_units=2,
)
ENVIRONMENT = Environment(
    device=DEVICE, compiler="icpx 1", flags=["-O2"], runtime="8", host="h", torch="2", cache="warm", sandboxed=True
)


def _timing(median):
    ends = {"range_us": (median, median), "min_us": median, "max_us": median, "host_median_us": median}
    return Timing(setting="plain", median_us=median, spread=0, samples_us=[[median] * 20] * 10, **ends)


def judged(root, files=None, **fields):
    """A win that gives these files these contents, unless `fields` say otherwise."""
    workspace = Workspace.find(root)
    case = Case(dtype="f32", shape={"rows": 128, "dim": 1024}, weight=1)
    inputs = [path for path in (CONTRACT, REFERENCE, PLANTED_SOURCE, ROUTE) if workspace.read(path) is not None]
    timing = CaseTiming(case=case, bytes_moved=1, flops=1, baseline=_timing(40), candidate=_timing(10), warmups=1)
    win = {
        "kernel": "scale",
        "title": "repeat less",
        "patch": workspace.patch_to(files or {}),
        "verdict": "CANDIDATE",
        "reason": "faster",
        "explanation": "Ahead in every round.",
        "device": DEVICE.name,
        "speedup": None if "verdict" in fields else 4.0,
        "gates": {"oracle": "pass", "parity": "pass"},
        "timings": [timing],
        "incumbent": {path: digest(workspace.read(path)) for path in inputs},
        "environment": ENVIRONMENT,
    }
    return Experiment(**win | fields)


def edited(root, old, new, path=PLANTED_SOURCE):
    text = (root / path).read_bytes().decode()
    assert old in text
    return {path: text.replace(old, new)}


def win(root, old=16, new=1, **fields):
    return judged(root, edited(root, f"kRepeats = {old}", f"kRepeats = {new}"), **fields)


def loss(root, **fields):
    return judged(root, edited(root, "kRepeats = ", "kRepeats = 9"), verdict="REJECTED", reason="slower", **fields)


def baseline(root, **fields):
    return judged(root, verdict="RECORDED", reason="baseline", title="baseline", **fields)


@contextmanager
def recording(root, notes=None, apply=True, **options):
    progress = Progress(on_note=(notes if notes is not None else []).append)
    with open_recorder(Workspace.find(root), progress, apply=apply, **options) as recorder:
        yield recorder


def record(root, experiment, apply_patch=False, **options):
    with recording(root, **options) as recorder:
        return recorder.record(experiment, apply_patch)


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def with_documents(root):
    write(root, {path: pages.starter(path, "Planted") for path in pages.PATHS} | {"notes.txt": "old\n"})
    commit_all(root)
    return root


def hook(root, name, script):
    path = root / git(root, "rev-parse", "--git-path", f"hooks/{name}").strip()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path
