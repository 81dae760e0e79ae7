# SPDX-License-Identifier: MIT
"""Which devices there are, what tier each has, and which one a command gets."""

import os
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.device import TIERS, Device, Tier
from qx.contract.device_classes import DEVICE_CLASSES, GPU_CLASSES, HOST_CLASS
from qx.contract.settings import Settings, names_device
from qx.device.builds.compiler import Compiler
from qx.device.sandbox import make_sandbox
from qx.device.toolchain import find_toolchain
from qx.device.worker import Launcher, Worker, WorkerLost, build_worker


def list_devices(launcher: Launcher, progress: Progress) -> list[Device]:
    with Worker(launcher, progress) as worker:
        try:
            return devices_from(worker.greet().devices)
        except WorkerLost as lost:
            raise NeedsPerson(
                f"the SYCL runtime does not start: {lost} {lost.output[-600:]}\n"
                "If you use your own oneAPI, source its setvars.sh; otherwise run `qx toolchain install`."
            ) from lost


def devices_from(reports: Sequence[Mapping[str, Any]]) -> list[Device]:
    """GPUs first. An Intel GPU shows under Level Zero and OpenCL; it is listed once, under Level Zero."""
    devices, seen = [], Counter[str]()
    level_zero = {report["name"] for report in reports if report["backend"] == "level_zero"}
    for report in reports:
        backend = report["backend"]
        selector = f"{backend}:{seen[backend]}"
        seen[backend] += 1
        device_class = _device_class(report)
        if device_class and (backend == "level_zero" or report["name"] not in level_zero):
            native_bf16 = any("bfloat16" in name for name in report.get("extensions", []))
            derived = {
                "name": report["name"].strip(),
                "device_class": device_class,
                "selector": selector,
                "tier": _tier(report),
                "xmx": report["matrix_fp16"] or report["matrix_bf16"],
                "bf16": report["matrix_bf16"] or native_bf16,
                "integrated": report.get("integrated", False),
            }
            devices.append(Device.model_validate({**report, **derived}))
    return sorted(devices, key=lambda device: list(DEVICE_CLASSES).index(device.device_class))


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


def best_device(folder: Path, progress: Progress) -> Device:
    """The device that a new workspace in `folder` should target."""
    toolchain = find_toolchain()
    with tempfile.TemporaryDirectory() as scratch:
        compiler = Compiler(toolchain, make_sandbox(toolchain), Path(scratch))
        devices = list_devices(Launcher(build_worker(compiler, progress), compiler.sandbox, Path(scratch)), progress)
    if not devices:
        raise NeedsPerson(f"{folder}: the SYCL runtime finds no device to target. Run `qx toolchain install --pinned`.")
    return devices[0]
