# SPDX-License-Identifier: MIT
"""Which devices there are, what tier each has, and which one a command gets."""

import os
import platform
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.devices.device import TIERS, Device, Tier
from qx.contract.devices.device_classes import DEVICE_CLASSES, GPU_CLASSES, HOST_CLASS
from qx.contract.settings import Settings, names_device
from qx.device.builds.compiler import Compiler
from qx.device.driver_environment import SELECTOR
from qx.device.sandbox import make_sandbox
from qx.device.toolchain import find_toolchain
from qx.device.worker import Launcher, Worker, WorkerLost, build_worker

# Widest first, by the flag of /proc/cpuinfo that stands for each.
_VECTOR_SETS = {"amx_tile": "amx", "avx512f": "avx512", "avx2": "avx2", "avx": "avx", "sse4_2": "sse4"}
_CPUS = Path("/sys/devices/system/cpu")


def list_devices(launcher: Launcher, progress: Progress) -> list[Device]:
    """Those that the user's ONEAPI_DEVICE_SELECTOR shows, as torch does."""
    reports = _reports(launcher, progress)
    if not reports or SELECTOR not in os.environ:
        return devices_from(reports)
    # A selector counts among all of a backend's devices, whichever of them are shown.
    backends = ";".join(dict.fromkeys(f"{report['backend']}:*" for report in reports if report["backend"] != "other"))
    return devices_from(_reports(replace(launcher, env=(*launcher.env, (SELECTOR, backends))), progress), reports)


def _reports(launcher: Launcher, progress: Progress) -> list[dict[str, Any]]:
    with Worker(launcher, progress) as worker:
        try:
            return [report | (_host_facts() if report["is_cpu"] else {}) for report in worker.greet().devices]
        except WorkerLost as lost:
            raise NeedsPerson(
                f"the SYCL runtime does not start: {lost} {lost.output[-600:]}\n"
                "If you use your own oneAPI, source its setvars.sh; otherwise run `qx toolchain install --reinstall`."
            ) from lost


def _host_facts() -> dict[str, Any]:
    """The runtime calls every CPU x86_64, and gives a constant for its cache."""
    caches = [cache for cpu in os.sched_getaffinity(0) for cache in _CPUS.glob(f"cpu{cpu}/cache/index*")]
    size = last_level_bytes(caches)
    return {"architecture": vector_set(Path("/proc/cpuinfo").read_text())} | ({"cache_bytes": size} if size else {})


def vector_set(cpuinfo: str) -> str:
    flags = next((line.split() for line in cpuinfo.splitlines() if line.startswith("flags")), [])
    return next((name for flag, name in _VECTOR_SETS.items() if flag in flags), platform.machine())


def last_level_bytes(caches: Sequence[Path]) -> int:
    """`caches` are folders of sysfs. One that several cores share counts once."""
    fields = ("level", "shared_cpu_list", "size")
    distinct = {
        tuple((cache / name).read_text().strip() for name in fields) for cache in caches if (cache / "size").exists()
    }
    last = max((level for level, _, _ in distinct), default="")
    return sum(int(size.removesuffix("K")) << 10 for level, _, size in distinct if level == last)


def devices_from(
    reports: Sequence[Mapping[str, Any]], shown: Sequence[Mapping[str, Any]] | None = None
) -> list[Device]:
    """GPUs first. An Intel GPU shows under Level Zero and OpenCL; it is listed once, under Level Zero."""
    devices, seen = [], Counter[str]()
    wanted = {_identity(report) for report in (reports if shown is None else shown)}
    level_zero = {part for backend, *parts in wanted if backend == "level_zero" for part in parts if part}
    for report in reports:
        backend = report["backend"]
        selector = f"{backend}:{seen[backend]}"
        seen[backend] += 1
        device_class = _device_class(report)
        is_twin = backend != "level_zero" and level_zero & {report["name"], report.get("uuid")}
        if device_class and _identity(report) in wanted and not is_twin:
            native_bf16 = any("bfloat16" in name for name in report.get("extensions", []))
            derived = {
                "name": report["name"].strip(),
                "device_class": device_class,
                "architecture": _architecture(report),
                "selector": selector,
                "tier": _tier(report),
                "xmx": report["matrix_fp16"] or report["matrix_bf16"],
                "bf16": report["matrix_bf16"] or native_bf16,
                "integrated": report.get("integrated", False),
            }
            devices.append(Device.model_validate({**report, **derived}))
    return sorted(devices, key=lambda device: list(DEVICE_CLASSES).index(device.device_class))


def _identity(report: Mapping[str, Any]) -> tuple[str, str, str | None]:
    return report["backend"], report["name"], report.get("uuid")


def _architecture(report: Mapping[str, Any]) -> str | None:
    if report["is_cpu"]:
        return report.get("architecture")
    if name := report.get("sycl_architecture"):
        return re.sub(r"^[a-z]+_gpu_", "", name)
    return f"id_{report['pci_device_id']:04x}" if report.get("pci_device_id") else None


def _device_class(report: Mapping[str, Any]) -> str | None:
    if report["is_cpu"]:
        return HOST_CLASS
    by_vendor = {DEVICE_CLASSES[name].vendor_id: name for name in GPU_CLASSES}
    return by_vendor.get(report["vendor_id"]) if report["is_gpu"] else None


def _tier(report: Mapping[str, Any]) -> Tier:
    if report["matrix_bf16"]:
        return "xmx_bf16"
    if report["matrix_fp16"]:
        return "xmx_fp16"
    if max(report["sub_group_sizes"], default=1) == 1:
        return "scalar"
    return "simd_fp16" if report["fp16"] else "simd_fp32"


def at_requested_tier(device: Device) -> Device:
    requested = os.environ.get("QX_TIER", "").strip().lower() or device.tier
    allowed = TIERS[: TIERS.index(device.tier) + 1]
    if requested not in allowed:
        problem = (
            f"would raise the tier of {device.name}, which is {device.tier}" if requested in TIERS else "is no tier"
        )
        raise BadInput(f"QX_TIER={requested} {problem}. Unset it, or use one of: {', '.join(allowed)}.")
    return device.replace(tier=requested)


def choose_device(devices: Sequence[Device], settings: Settings, asked: str | None, need_target: bool) -> Device:
    present = "; ".join(f"{device.name} (--device {device.device_class})" for device in devices) or "none"
    if asked:
        chosen = [device for device in devices if names_device(asked, device)]
        if not chosen:
            absent = asked.lower() in DEVICE_CLASSES or ":" in asked
            raise (NeedsPerson if absent else BadInput)(
                f"--device {asked}: there is no such device here. Present: {present}. `qx doctor` shows details."
            )
    else:
        chosen = [device for device in devices if settings.is_target(device)]
        if not chosen and (need_target or not devices):
            raise NeedsPerson(
                f"none of the targets in qx.yaml ({', '.join(settings.targets)}) is present. Present: {present}. "
                "Install the GPU's driver and check with `qx doctor`, "
                f"or use `--device {HOST_CLASS}`, which lands nothing."
            )
    return at_requested_tier((chosen or devices)[0])


def with_users_wrapper(launcher: Launcher) -> Launcher:
    """QX_WORKER_WRAPPER names a program that starts the worker, as for a driver that needs another libc."""
    if not (named := os.environ.get("QX_WORKER_WRAPPER")):
        return launcher
    if not (found := shutil.which(named)):
        raise BadInput(f"QX_WORKER_WRAPPER={named} is no program here. Correct it, or unset it.")
    program = Path(found).resolve()
    return replace(launcher, sandbox=launcher.sandbox.showing(program), wrapper=(str(program),))


def best_device(folder: Path, progress: Progress) -> Device:
    """The device that a new workspace in `folder` should target."""
    toolchain = find_toolchain()
    with tempfile.TemporaryDirectory() as scratch:
        compiler = Compiler(toolchain, make_sandbox(toolchain), Path(scratch))
        launcher = Launcher(build_worker(compiler, progress), compiler.sandbox, Path(scratch))
        devices = list_devices(with_users_wrapper(launcher), progress)
    if not devices:
        raise NeedsPerson(
            f"{folder}: the SYCL runtime finds no device to target. Run `qx toolchain install --reinstall`."
        )
    return devices[0]
