# SPDX-License-Identifier: MIT
"""The device as torch sees it."""

import time
from collections.abc import Sequence
from typing import Any

import torch

from qx.base.errors import NeedsPerson
from qx.contract.devices.device import Device

_PRODUCTS, _BATCHES = 8, 4


def torch_device_for(device: Device) -> torch.device:
    """Where parity runs. It never falls back to the CPU."""
    kind = device.traits.torch_backend
    if device.traits.is_host:
        return torch.device(kind)
    backend = torch.get_device_module(kind)
    cards = [backend.get_device_properties(index) for index in range(backend.device_count())]
    if not cards:
        raise NeedsPerson(
            f"parity for {device.name} runs on torch.{kind}, which sees no device with torch {torch.__version__}. "
            + device.traits.torch_remedy
        )
    return torch.device(kind, _index_among(cards, device))


def _index_among(cards: Sequence[Any], device: Device) -> int:
    uuids = [str(getattr(card, "uuid", "")).removeprefix("GPU-").replace("-", "").lower() for card in cards]
    # A driver that knows no UUID gives zeros.
    is_known = bool((device.uuid or "").strip("0")) and all(uuid.strip("0") for uuid in uuids)
    if is_known and device.uuid in uuids:
        return uuids.index(device.uuid)
    # CUDA has two UUIDs for a partition of a card. There torch and the worker see the same devices.
    alike = [index for index, card in enumerate(cards) if card.name.strip() == device.name]
    if len(alike) == 1 and not (is_known and device.traits.torch_uses_sycl):
        return alike[0]
    variable = "ZE_AFFINITY_MASK" if device.traits.torch_uses_sycl else "CUDA_VISIBLE_DEVICES"
    cause = " torch hides an integrated GPU beside a discrete one." * device.integrated
    raise NeedsPerson(
        f"parity has to run on {device.name} ({device.selector}), which is not to be found among torch's "
        f"{', '.join(card.name for card in cards)}.{cause} Show both this card alone: set {variable}="
        f"{device.selector.partition(':')[2]}, and leave out a --device that names a selector."
    )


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
