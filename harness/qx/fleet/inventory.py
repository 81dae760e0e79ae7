# SPDX-License-Identifier: MIT
"""The cluster's nodes and devices as plain data: who owns which device, and what differs."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import qx
from qx.base.files import digest
from qx.contract.devices.device import Device
from qx.device.driver_environment import SELECTOR

_RUN_ON_NODES = ("base", "contract", "cpp", "device", "experiment", "fleet", "git", "judge", "loop", "propose")


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cores: int
    memory_bytes: int
    compiler: str = ""
    devices: list[Device] = field(default_factory=list)
    problem: str | None = None


@cache
def code_digest(package: Path = Path(qx.__file__).parent) -> str:
    """One judge means the same code everywhere, which a version number does not show in a checkout."""
    files = sorted(path for name in _RUN_ON_NODES for path in (package / name).rglob("*"))
    return digest(b"".join(path.read_bytes() for path in files if path.suffix in (".py", ".cpp", ".hpp")))


def owners(nodes: Sequence[Node], is_wanted: Callable[[Device], bool]) -> list[tuple[Node, Device]]:
    """Of two nodes on one machine, the first gets its cards. Its CPU they share, under the machine's lock."""
    found: dict[tuple[str, str | None], tuple[Node, Device]] = {}
    for node in nodes:
        for device in filter(is_wanted, node.devices):
            is_card = device.uuid and not device.traits.is_host
            found.setdefault((node.address, device.uuid) if is_card else (node.id, device.selector), (node, device))
    return list(found.values())


def mismatches(nodes: Sequence[Node], is_wanted: Callable[[Device], bool]) -> list[str]:
    """A sentence for the compiler if it differs between nodes, and for each model of device whose driver does."""
    versions: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for node in nodes:
        if node.compiler:
            versions["compiler"][node.compiler].add(node.id[:8])
        for device in filter(is_wanted, node.devices):
            versions[f"driver of {device.name}"][device.driver].add(node.id[:8])
    return [
        f"The {what} differs: {'; '.join(f'{version} on {_listed(ids)}' for version, ids in found.items())}. "
        "Each verdict holds, but their figures are not comparable and they share no search."
        for what, found in versions.items()
        if len(found) > 1
    ]


def _listed(ids: set[str]) -> str:
    return ", ".join(sorted(ids))


def show_only(device: Device) -> None:
    """Hides the node's other cards from this process. Torch would run every card's parity on the first one."""
    backend, _, index = device.selector.partition(":")
    if variable := {"level_zero": "ZE_AFFINITY_MASK", "cuda": "CUDA_VISIBLE_DEVICES"}.get(backend):
        visible = os.environ.get(variable)
        os.environ[variable] = visible.split(",")[int(index)] if visible else index
        # The card now has the number 0, which the user's selector may not show.
        os.environ.pop(SELECTOR, None)
