# SPDX-License-Identifier: MIT
"""Experiments with made-up figures, for what only renders them, and text that tries to be markup."""

from datetime import UTC, datetime

from hypothesis import strategies as st

from qx.contract.devices.device import Device, Roofline
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Comparison, Environment, Experiment, GateResult, Timing
from qx.record.documents import pages

_PIECES = [
    *"\n\r\f\x1c\x85\u2028\x00\x1b\ufeff |\\`*_#<>[]()&~:;.-é",
    *("\n## ", "\n### 9. ", "```", "\n- Steps: patch", " — ", "KEPT", "2026-01-01: ", "1. ", "word", "rms_norm"),
    *("<!-- qx:index:begin", "<!-- qx:index:end -->", "<!-- qx:baseline:end -->", "<b>", "&amp;", "![a](b)"),
    *("\n- Record: `x1`", "experiment `x1`", "(Device: other; ", "**"),
]
hostile_text = st.lists(st.sampled_from(_PIECES), max_size=12).map("".join)


def environment(device="Arc Pro B60", driver="1.14"):
    flags = dict.fromkeys(["fp16", "fp64", "bf16", "atomic64", "xmx", "integrated"], True)
    sizes = ["max_work_group", "local_memory_bytes", "global_memory_bytes", "max_allocation_bytes", "cache_bytes"]
    return Environment(
        device=Device(
            name=device,
            device_class="intel-gpu",
            selector="level_zero:0",
            backend="level_zero",
            driver=driver,
            tier="xmx_bf16",
            sub_group_sizes=(16,),
            compute_units=160,
            **flags,
            **dict.fromkeys(sizes, 1024),
        ),
        compiler="icpx 2025.3",
        flags=[],
        runtime="sycl 8",
        host="abc123",
        torch="2.11",
        cache="cold",
        sandboxed=True,
        roofline=Roofline(bandwidth_gbps=400, gflops=10_000, matrix_gflops=80_000, launch_us=2, bandwidth_by_bytes=[]),
    )


def timed(baseline_us, candidate_us=None, dtype="f32", weight=1, regresses=False):
    def side(setting, median):
        figures = {"median_us": median, "host_median_us": median, "min_us": median * 0.9, "max_us": median * 1.2}
        return Timing(setting=setting, spread=0.02, range_us=(median * 0.99, median * 1.01), samples_us=[], **figures)

    return CaseTiming(
        case=Case(dtype=dtype, shape={"rows": 1024, "dim": 4096}, weight=weight),
        bytes_moved=32e6,
        flops=1e6,
        baseline=side("plain", baseline_us),
        candidate=candidate_us and side("vector kWidth=8", candidate_us),
        ratio=candidate_us and baseline_us / candidate_us,
        regresses=regresses,
        warmups=5,
    )


def record(id="x1", **fields):
    usual = {
        "run": "2026-03-04-run",
        "finished": datetime(2026, 3, 4, 22, 5, tzinfo=UTC),
        "kernel": "rms_norm",
        "title": "wider loads",
        "verdict": "RECORDED",
        "reason": "baseline",
        "explanation": "It was measured.",
        "device": "Arc Pro B60",
    }
    return Experiment(id=id, **usual | fields)


def win(id="x1", **fields):
    gate = GateResult(status="pass", cases=24, worst_error=3.1e-7, tolerance=2e-6)
    ranges = {"baseline_range_us": (198, 202), "candidate_range_us": (99, 101)}
    usual = {
        "verdict": "KEPT",
        "reason": "faster",
        "hypothesis": "Scalar loads leave bandwidth unused.",
        "explanation": "Ahead in every round.",
        "proposer": "patch",
        "speedup": 2.0,
        "gates": {"oracle": "pass", "parity": "pass"},
        "gate_results": {"oracle": gate, "parity": gate},
        "timings": [timed(200, 100)],
        "comparison": Comparison(
            ratio=2, round_ratios=[1.9, 2, 2.1], bar=0.08, noise=0.01, attempts=1, verified_calls=9, **ranges
        ),
        "environment": environment(fields.get("device", "Arc Pro B60")),
    }
    return record(id, **usual | fields)


def entered(path, text, *history):
    """The document after each experiment in turn. Entering one a second time must change nothing."""
    for count, experiment in enumerate(history, 1):
        text = pages.updated(path, text, experiment, history[:count])
        assert pages.updated(path, text, experiment, history[:count]) == text
    return text
