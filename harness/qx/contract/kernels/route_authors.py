# SPDX-License-Identifier: MIT
"""Which device wrote a route. The route says so, except where it or the asking device names no architecture."""

import json
import re
from functools import lru_cache
from pathlib import Path

from qx.contract.devices.device import Device
from qx.contract.kernels.routes import Route

_ROUTE = re.compile(rb'"path":\s*"(kernels/[^"/]+/routes/[^"/]+)"')


def is_written_for(device: Device, route: Route, root: Path, path: str) -> bool:
    """For a route that bears the device's name. One that a person wrote without an architecture serves them all."""
    if route.architecture == device.architecture or (route.architecture and device.architecture):
        return route.architecture == device.architecture
    author = _authors(root).get(path)
    return author is None or author.is_same_model(device)


@lru_cache(maxsize=8)
def _authors(root: Path) -> dict[str, Device]:
    """By the route's path, from the newest run whose win changed it. Only such records are parsed."""
    authors: dict[str, Device] = {}
    for record in sorted(root.glob("perf/results/*/*/experiments/*.json"), key=str, reverse=True):
        try:
            data = record.read_bytes()
            is_applied = b'"LANDED"' in data or b'"KEPT"' in data
            if is_applied and (unclaimed := {path.decode() for path in _ROUTE.findall(data)} - authors.keys()):
                authors |= dict.fromkeys(unclaimed, Device.model_validate(json.loads(data)["environment"]["device"]))
        except (OSError, ValueError, KeyError, TypeError):  # the store names a damaged record
            continue
    return authors
