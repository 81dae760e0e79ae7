# SPDX-License-Identifier: MIT
"""Invented records of realistic size, to load the report with. No figure in them was measured."""

import random
import shutil
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path

from qx.base.files import digest
from qx.contract.devices.device import Device, Roofline
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Comparison, Environment, Experiment, GateResult, Timing
from qx.contract.records.patch import FileChange, Patch
from qx.record.store import record_path, was_applied

PLANTED = Path(__file__).parent.parent / "tests/workspaces/planted/kernels/scale"
START = datetime(2026, 1, 5, 22, tzinfo=UTC)
DEVICE = Device(
    name="Invented GPU", device_class="intel-gpu", selector="level_zero:0", backend="level_zero", driver="1.0",
    tier="xmx_bf16", fp16=True, fp64=True, bf16=True, atomic64=True, xmx=True, integrated=False, max_work_group=1024,
    sub_group_sizes=(16, 32), local_memory_bytes=1 << 17, global_memory_bytes=1 << 34, max_allocation_bytes=1 << 32,
    cache_bytes=1 << 24, compute_units=160,
)  # fmt: skip
ENVIRONMENT = Environment(
    device=DEVICE, compiler="DPC++ 2026.0", flags=["-fsycl", "-O2"], runtime="SYCL 9", host="0123456789ab",
    torch="2.13.0", cache="cold", sandboxed=True,
    roofline=Roofline(bandwidth_gbps=400, gflops=12_000, matrix_gflops=90_000, launch_us=4,
                      bandwidth_by_bytes=[(1 << 20, 900)]),
)  # fmt: skip
FLOPS_PER_BYTE = {"rms_norm": 0.5, "softmax": 0.9, "gemm": 20, "rope": 0.2}
OUTCOMES = [("REJECTED", "slower", 0.8), ("INCONCLUSIVE", "overlap", 1.01), ("MIXED", "regresses", 1.05)]
WORDS = ["const", "auto", "row", "lane", "item", "sum", "load", "store", "index", "stride", "sycl::half", "+", "=", ";"]


def side(rng, median_us):
    rounds = [[round(median_us * (0.98 + rng.expovariate(35)), 3) for _ in range(25)] for _ in range(10)]
    samples = [sample for one in rounds for sample in one]
    return Timing(
        setting="plain kWorkGroup=256", median_us=median_us, spread=0.03, range_us=(median_us * 0.99, median_us * 1.01),
        min_us=min(samples), max_us=max(samples), host_median_us=median_us + 5, samples_us=rounds,
    )  # fmt: skip


def measurement(rng, ratio, baseline_us=900.0, cases=3, flops_per_byte=0.5):
    """The fields of a record in which the candidate is `ratio` times as fast."""
    timings = [
        CaseTiming(
            case=Case(dtype="f32", shape={"rows": 1024 * size, "dim": 4096}, weight=1),
            bytes_moved=size * 3.3e7, flops=size * 3.3e7 * flops_per_byte, warmups=3, ratio=ratio,
            baseline=side(rng, size * baseline_us), candidate=side(rng, size * baseline_us / ratio),
        )
        for size in range(1, cases + 1)
    ]  # fmt: skip
    old, new = timings[0].baseline, timings[0].candidate
    ratios = [statistics.median(a) / statistics.median(b) for a, b in zip(old.samples_us, new.samples_us, strict=True)]
    comparison = Comparison(
        ratio=ratio, round_ratios=ratios, baseline_range_us=old.range_us, candidate_range_us=new.range_us,
        bar=0.08, noise=0.01, attempts=1, verified_calls=20,
    )  # fmt: skip
    passed = GateResult(status="pass", cases=40, worst_case="f32 rows=3 dim=257", worst_error=2e-7, tolerance=1e-6)
    gates = {"oracle": passed, "parity": passed}
    return {"timings": timings, "comparison": comparison, "gate_results": gates, "gates": dict.fromkeys(gates, "pass")}


def record(number, verdict, reason, **fields):
    defaults = {
        "id": f"x{number:08x}", "run": "2026-01-05-220000-made", "finished": START + timedelta(seconds=40 * number),
        "seconds": 40, "kernel": "scale", "title": f"attempt {number}", "explanation": f"It ended as {reason}.",
        "device": DEVICE.name, "environment": ENVIRONMENT, "seed": number, "command": ["qx", "run", "--beam"],
    }  # fmt: skip
    return Experiment(verdict=verdict, reason=reason, **(defaults | fields))


def night(count, seed=0):
    """Each has 3 to 6 cases, 10 rounds of 25 samples on both sides, and a diff of about 3 KB."""
    rng = random.Random(seed)
    times_us = dict.fromkeys(FLOPS_PER_BYTE, 900.0)
    plain = (PLANTED / "variants/plain.cpp").read_text()
    sources = dict.fromkeys(FLOPS_PER_BYTE, plain)

    def words(length):
        return " ".join(rng.choice([*WORDS, f"v{rng.randrange(999)}"]) for _ in range(length))

    for number in range(count):
        kernel = rng.choice(list(FLOPS_PER_BYTE))
        win = ("LANDED" if rng.random() < 0.8 else "CANDIDATE", "faster", rng.uniform(1.1, 1.4))
        verdict, reason, ratio = win if rng.random() < min(0.3, 30 / count) else rng.choice(OUTCOMES)
        ratio *= rng.uniform(0.98, 1.02)
        source = "".join(f"  {words(12)}\n" for _ in range(48))
        folder = f"kernels/{kernel}/variants"
        edit = FileChange(path=f"{folder}/plain.cpp", before=sources[kernel], after=f"{plain}// {number}\n")
        yield record(
            number, verdict, reason, kernel=kernel, family=f"{kernel}: idea {number * 6 // count}",
            title=words(6), hypothesis=words(40), explanation=words(30), speedup=ratio if reason == "faster" else None,
            patch=Patch(files=[FileChange(path=f"{folder}/v{number}.hpp", before=None, after=source), edit]),
            incumbent={edit.path: digest(edit.before)},
            binaries={name: [digest(f"{name}{number}")] for name in ("baseline", "candidate")},
            **measurement(rng, ratio, times_us[kernel], rng.randint(3, 6), FLOPS_PER_BYTE[kernel]),
        )  # fmt: skip
        if verdict == "LANDED":
            times_us[kernel], sources[kernel] = times_us[kernel] / ratio, edit.after


def write_workspace(root, experiments):
    """With a copy of the tests' planted kernel under each name, and the files as the applied patches leave them."""
    experiments = list(experiments)
    (root / "qx.yaml").write_text("schema: 1\n")
    for name in {each.kernel for each in experiments if each.kernel}:
        shutil.copytree(PLANTED, root / "kernels" / name, dirs_exist_ok=True)
    for change in (change for each in filter(was_applied, experiments) for change in each.patch.files):
        (root / change.path).write_text(change.after)
    write_records(root, experiments)


def write_records(root, experiments):
    for experiment in experiments:
        path = root / record_path(experiment)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(experiment.model_dump_json(), encoding="utf-8")
