# SPDX-License-Identifier: MIT
"""The device as torch sees it."""

import time

import torch

from qx.base.errors import NeedsPerson
from qx.contract.device import Device

XPU_INSTALL = "pip install --force-reinstall 'torch==2.11.0' --index-url https://download.pytorch.org/whl/xpu"
_PRODUCTS, _BATCHES = 8, 4


def torch_device_for(device: Device) -> torch.device:
    """Where parity runs. It never falls back to the CPU."""
    if device.device_class == "cpu":
        return torch.device("cpu")
    is_intel = device.device_class == "intel-gpu"
    kind, backend = ("xpu", torch.xpu) if is_intel else ("cuda", torch.cuda)
    names = [backend.get_device_name(index) for index in range(backend.device_count())]
    if not names:
        raise NeedsPerson(
            f"parity for {device.name} runs on torch.{kind}, which sees no device with torch {torch.__version__}. "
            + (f"Run: {XPU_INSTALL}" if is_intel else "Install a CUDA build of torch.")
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
