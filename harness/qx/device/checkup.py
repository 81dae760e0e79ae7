# SPDX-License-Identifier: MIT
"""`qx doctor`'s checks of one device, whose capabilities are compared with what torch reports."""

from collections.abc import Mapping
from typing import Any

import torch

from qx.base.errors import NeedsPerson
from qx.contract.device import Device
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


def examine(session: DeviceSession) -> dict[str, Any]:
    findings: dict[str, Any] = {
        "self_test": "fail",
        "roofline": None,
        "parity": None,
        "torch_disagrees": [],
        "problem": None,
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
