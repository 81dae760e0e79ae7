# SPDX-License-Identifier: MIT
"""Naming a kernel's bottleneck from measurements."""

import contextlib
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from qx.contract.records.experiment import CaseTiming, ProfileReport
from qx.device.inspection.facts import TOLERATED_SPILL_BYTES
from qx.device.inspection.loaded import loaded_kernels
from qx.device.inspection.tracing import find_profiler, read_launches, read_unitrace
from qx.device.session import DeviceSession
from qx.device.worker import Launcher, Worker, WorkerLost
from qx.judge.gates.placement import Placement
from qx.judge.sides import TORCH_ENTRY
from qx.judge.timing.rounds import TimedCase

# From this share of a ceiling on, the ceiling is what holds the kernel back.
NEAR_CEILING = 0.6
LAUNCH_BOUND = 0.4
SAMPLES = 9
TIMES_TORCH = " These are eager torch's figures, since the kernel has no variant yet."


def profile_report(
    session: DeviceSession, timed_cases: Sequence[TimedCase], timings: Sequence[CaseTiming]
) -> ProfileReport:
    """Of the priority case that takes the most weighted time."""
    timed, timing = max(
        zip(timed_cases, timings, strict=True), key=lambda pair: pair[1].case.weight * pair[1].baseline.median_us
    )
    roofline, time_us = session.roofline(), timing.baseline.median_us
    session.progress.stage("profiling")
    figures = {
        "median_us": time_us,
        "gbps": timing.bytes_moved / time_us / 1e3,
        "gflops": timing.flops / time_us / 1e3,
        "bandwidth_share": timing.bytes_moved / time_us / 1e3 / roofline.bandwidth_at(timing.bytes_moved),
        "compute_share": timing.flops / time_us / 1e3 / roofline.gflops_in(timing.case.dtype),
        "roofline_share": timing.floor_us(roofline) / time_us,
        "launch_us": roofline.launch_us,
    }
    # Each of these is a hint, so one that fails is left out.
    is_torch = timed.sides[0].entry == TORCH_ENTRY
    for probe in () if is_torch else (_launches, _alignment, _compiled):
        with contextlib.suppress(WorkerLost):
            figures |= probe(session, timed)
    launches = figures.get("launches") or 1
    figures |= {
        "time_per_launch_us": time_us / launches,
        "launch_share": min(1, launches * roofline.launch_us / time_us),
    }
    bottleneck, conclusion = name_bottleneck(figures)
    trace, traced, trace_figures = (None, TIMES_TORCH, {}) if is_torch else _trace(session, timed)
    figures |= trace_figures
    return ProfileReport(
        case=timing.case,
        bottleneck=bottleneck,
        conclusion=f"At {timing.case.label}: {conclusion}{_compiled_sentence(figures)}{traced}",
        figures={name: float(f"{value:.4g}") for name, value in figures.items()},
        trace=trace,
    )


def name_bottleneck(figures: Mapping[str, float]) -> tuple[str, str]:
    bandwidth, compute, launch = figures["bandwidth_share"], figures["compute_share"], figures["launch_share"]
    shares = f"{bandwidth:.0%} of the measured bandwidth, {compute:.0%} of the measured FLOP/s"
    if launch >= LAUNCH_BOUND:
        return (
            "launch",
            f"launch-bound: {figures.get('launches', 1):.0f} launch(es) take {launch:.0%} of the call ({shares}).",
        )
    if max(bandwidth, compute) >= NEAR_CEILING:
        name = "bandwidth" if bandwidth >= compute else "compute"
        return name, f"{name}-bound: {shares}."
    if figures.get("spill_bytes", 0) > TOLERATED_SPILL_BYTES:
        return (
            "spills",
            f"far from both ceilings ({shares}), with {figures['spill_bytes']:.0f} bytes of register spills.",
        )
    waits = f" It waits for the queue {figures['waits']:.0f} time(s) inside the call." if figures.get("waits") else ""
    causes = "Look at synchronization, scalar or strided access, and repeated work."
    return "latency", f"far from both ceilings ({shares}).{waits} {causes}"


def _launches(session: DeviceSession, timed: TimedCase) -> dict[str, float]:
    launcher = replace(session.launcher, env=(*session.launcher.env, ("SYCL_UR_TRACE", "2")))
    return read_launches(_run_once(session, launcher, timed))


def _alignment(session: DeviceSession, timed: TimedCase) -> dict[str, float]:
    entry, problem = timed.sides[0].entry, timed.data.problem
    with session.hold(alone=True), session.start([entry]) as worker:
        session.ready(worker, timed=True)
        aligned = Placement(worker, timed.reference, problem)
        shifted = Placement(worker, timed.reference, problem, timed.reference.contract.tensors, slot=1)
        pairs = [(aligned.call(entry).device_ns, shifted.call(entry).device_ns) for _ in range(SAMPLES)]
    return {"misaligned_slowdown": statistics.median(slow / max(fast, 1) for fast, slow in pairs)}


def _compiled(session: DeviceSession, timed: TimedCase) -> dict[str, float]:
    """The facts of `qx inspect`, each at its largest over the setting's kernels."""
    kernels = loaded_kernels(session, timed.sides[0].entry, timed.case.dtype)
    figures: dict[str, float] = {}
    for kernel in [] if isinstance(kernels, str) else kernels:
        for name, value in asdict(kernel).items():
            if isinstance(value, int):
                figures[name] = max(float(value), figures.get(name, 0))
    return figures


def _compiled_sentence(figures: Mapping[str, float]) -> str:
    if "matrix_engine" not in figures:
        return ""
    return (
        f" It compiled to SIMD{figures['simd']:.0f} with {figures['registers']:.0f} registers and "
        f"{figures['spill_bytes']:.0f} bytes of spills, {'with' if figures['matrix_engine'] else 'without'} "
        "the matrix engine."
    )


def _trace(session: DeviceSession, timed: TimedCase) -> tuple[str | None, str, dict[str, float]]:
    """The folder of what a profiler wrote, a sentence about it, and the figures read from it."""
    profiler = find_profiler(session.device, session.workspace.root / "build" / "traces")
    if not profiler:
        return None, "", {}
    launcher = replace(
        session.launcher,
        sandbox=session.launcher.sandbox.showing(Path(profiler.command[0])),
        scratch=profiler.folder,
        wrapper=(*profiler.command, *session.launcher.wrapper),
        env=(*session.launcher.env, ("QX_PROFILED", "1")),
    )
    try:
        _run_once(session, launcher, timed)
    except WorkerLost as lost:
        return None, f" {profiler.name} is installed but failed: {lost}.", {}
    if not any(path.is_dir() or path.stat().st_size for path in profiler.folder.glob(f"{profiler.name}*")):
        return None, f" {profiler.name} is installed but wrote nothing.", {}
    folder = profiler.folder.relative_to(session.workspace.root).as_posix()
    times_us = read_unitrace(profiler.folder, timed.sides[0].entry.symbol.rpartition("_")[0])
    if not times_us:
        return folder, f" qx read no kernel's time from what {profiler.name} wrote in {folder}.", {}
    longest = max(times_us.values())
    sentence = f" Traced with unitrace: {len(times_us)} kernel(s), the longest {longest:.4g} us a launch."
    return folder, sentence, {"traced_kernels": len(times_us), "traced_longest_us": longest}


def _run_once(session: DeviceSession, launcher: Launcher, timed: TimedCase) -> str:
    entry = timed.sides[0].entry
    with session.hold(alone=True), Worker(launcher, session.progress, [entry]) as worker:
        Placement(session.ready(worker, timed=False), timed.reference, timed.data.problem).call(entry)
        return worker.finish()
