# SPDX-License-Identifier: MIT
"""Which device wrote a route that names no architecture. Only the record of its win knows."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from qx.contract.device import Device

_APPLIED = re.compile(rb'"verdict":\s*"(?:LANDED|KEPT)"')
_ROUTE = re.compile(rb'"path":\s*"(kernels/[^"/]+/routes/[^"/]+)"')


class RouteAuthor(NamedTuple):
    device: Device
    record: Path


def route_authors(root: Path) -> dict[str, RouteAuthor]:
    """By the route's path, from the newest run that changed it. Only such records are parsed."""
    authors: dict[str, RouteAuthor] = {}
    for record in sorted(root.glob("perf/results/*/*/experiments/*.json"), key=str, reverse=True):
        try:
            data = record.read_bytes()
            paths = {path.decode() for path in _ROUTE.findall(data)} if _APPLIED.search(data) else set()
            if unclaimed := paths - authors.keys():
                device = Device.model_validate(json.loads(data)["environment"]["device"])
                authors |= dict.fromkeys(unclaimed, RouteAuthor(device, record))
        except (OSError, ValueError, KeyError, TypeError):  # the store names a damaged record
            continue
    return authors
