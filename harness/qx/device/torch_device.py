# SPDX-License-Identifier: MIT
"""The device as torch sees it."""

import time

import torch

from qx.base.errors import NeedsPerson
from qx.contract.device import Device

_PRODUCTS, _BATCHES = 8, 4


def torch_device_for(device: Device) -> torch.device:
    """Where parity runs. It never falls back to the CPU."""
    kind = device.traits.torch_backend
    if device.traits.is_host:
        return torch.device(kind)
    backend = torch.get_device_module(kind)
    names = [backend.get_device_name(index) for index in range(backend.device_count())]
    if not names:
        raise NeedsPerson(
            f"parity for {device.name} runs on torch.{kind}, which sees no device with torch {torch.__version__}. "
            + device.traits.torch_remedy
        )
    return torch.device(kind, names.index(device.name) if device.name in names else 0)


def matrix_gflops(device: torch.device, side: int = 4096) -> float:
    """The best rate of torch's bf16 matrix product. The vendor's library knows each engine's shapes; qx does not."""
    left, right = torch.randn(2, side, side, dtype=torch.bfloat16, device=device)
    backend, seconds = torch.get_device_module(device), []
    for _ in range(_BATCHES):
        backend.synchronize(device)
        started = time.perf_counter()
        for _ in range(_PRODUCTS):
            torch.mm(left, right)
        backend.synchronize(device)
        seconds.append(time.perf_counter() - started)
    return round(_PRODUCTS * 2 * side**3 / min(seconds) / 1e9, 1)
