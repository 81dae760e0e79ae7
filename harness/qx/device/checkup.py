# SPDX-License-Identifier: MIT
"""`qx doctor`'s checks of one device, whose capabilities are compared with what torch reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from qx.base.errors import NeedsPerson
from qx.contract.devices.device import Device
from qx.contract.devices.intel_parts import part_named
from qx.device.session import DeviceSession
from qx.device.torch_device import torch_device_for

_TORCH_NAMES = {
    "fp16": "has_fp16",
    "fp64": "has_fp64",
    "atomic64": "has_atomic64",
    "xmx": "has_subgroup_matrix_multiply_accumulate",
    "max_work_group": "max_work_group_size",
    "sub_group_sizes": "sub_group_sizes",
    "local_memory_bytes": "local_mem_size",
    "global_memory_bytes": "total_memory",
    "compute_units": "max_compute_units",
    "eu_count": "gpu_eu_count",
    "subslices": "gpu_subslice_count",
}

_DISPLAY_CLASS, _INTEL = "0x03", "0x8086"


class Shortfall(NamedTuple):
    finding: str
    remedy: str


def driver_problem(devices: Sequence[Device], root: Path = Path("/")) -> Shortfall | None:
    """Why an Intel GPU that is in the machine does not show under Level Zero."""
    if any(device.backend == "level_zero" for device in devices):
        return None
    cards = [
        card
        for card in sorted(root.glob("sys/bus/pci/devices/*"))
        if (card / "vendor").read_text().startswith(_INTEL) and (card / "class").read_text().startswith(_DISPLAY_CLASS)
    ]
    nodes = [root / "dev/dri" / node.name for card in cards for node in card.glob("drm/renderD*")]
    if not cards:
        return None
    if not nodes:
        return Shortfall(
            "An Intel GPU is in this machine, but Linux has no driver bound to it.",
            "Install a Linux whose xe or i915 module knows the card, and its firmware.",
        )
    if not any(node.exists() for node in nodes):
        return Shortfall(f"An Intel GPU is in this machine, but {nodes[0]} is missing.", "Give the container /dev/dri.")
    if not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return Shortfall(f"You may not open {nodes[0]}.", "Run `sudo usermod -aG render $USER`, and log in again.")
    return Shortfall(
        "An Intel GPU is in this machine, but Level Zero does not list it.",
        "Install current packages libze1 and libze-intel-gpu1, and unset ONEAPI_DEVICE_SELECTOR and ZE_AFFINITY_MASK.",
    )


def missing_matrix_engines(device: Device) -> Shortfall | None:
    """The runtime knows each part's matrix shapes from a table of its own, and launches no others."""
    part = part_named(device.architecture or "") or part_named(device.name)
    if device.xmx or not device.traits.torch_uses_sycl or not (part and part.has_matrix_engines):
        return None
    release = f"oneAPI {part.oneapi} or newer" if part.oneapi else "the newest oneAPI"
    return Shortfall(
        f"{device.label} has matrix engines that this SYCL runtime does not know, so its tier is {device.tier}.",
        f"Install {release} with the torch that was built for it, and set `compiler` in qx.yaml to its icpx.",
    )


def examine(session: DeviceSession) -> dict[str, Any]:
    findings: dict[str, Any] = {
        "self_test": "fail",
        "roofline": None,
        "parity": None,
        "torch_disagrees": [],
        "problem": None,
        "advice": " ".join(missing_matrix_engines(session.device) or ()) or None,
    }
    try:
        session.self_test()
        findings["self_test"] = "pass"
        findings["roofline"] = session.roofline().model_dump()
        torch_device = torch_device_for(session.device)
        findings["parity"] = f"torch.{torch_device.type}"
        if session.device.traits.torch_uses_sycl:
            capability = torch.get_device_module(torch_device).get_device_capability(torch_device)
            findings["torch_disagrees"] = disagreements(session.device, capability)
    except NeedsPerson as error:
        findings["problem"] = str(error)
    return session.device.model_dump(mode="json") | findings


def disagreements(device: Device, capability: Mapping[str, Any]) -> list[str]:
    ours = device.model_dump(mode="json")
    return [
        f"{field} is {ours[field]} for SYCL and {capability[name]} for torch.xpu"
        for field, name in _TORCH_NAMES.items()
        if name in capability and ours[field] is not None and ours[field] != capability[name]
    ]
