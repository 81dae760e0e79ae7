# SPDX-License-Identifier: MIT
"""`qx doctor --ray`: every node, each of its devices examined by the actor that would own it, and what differs."""

from typing import Any

from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.contract.settings import names_device
from qx.contract.workspace import Workspace
from qx.device.discovery import choose_device
from qx.fleet.cluster import DeviceActor, find_nodes, started_actors
from qx.fleet.inventory import mismatches
from qx.fleet.nodes import answers


def examine_fleet(workspace: Workspace, asked: str | None, progress: Progress) -> dict[str, Any]:
    def is_wanted(device: Device) -> bool:
        return asked is None or names_device(asked, device)

    nodes = find_nodes(workspace, progress)
    if asked:
        choose_device([device for node in nodes for device in node.devices], workspace.settings, asked, False)
    with started_actors(workspace, nodes, is_wanted) as actors:
        found = answers([actor.handle.examine.remote() for actor in actors], "self-test and roofline", progress)
    reports = [(actor.node, _report(actor, answer)) for actor, answer in zip(actors, found, strict=True)]
    listed = [
        {"node": node.id, "address": node.address, "cores": node.cores, "compiler": node.compiler}
        | {"problem": node.problem, "devices": [report for owner, report in reports if owner is node]}
        for node in nodes
    ]
    return {"nodes": listed, "mismatches": mismatches(nodes, is_wanted)}


def _report(actor: DeviceActor, answer: dict[str, Any] | str) -> dict[str, Any]:
    if isinstance(answer, dict):
        return answer | {"selector": actor.device.selector}
    unknown: dict[str, Any] = {"self_test": "fail", "torch_disagrees": []}
    unknown |= dict.fromkeys(["roofline", "parity", "sandboxed"])
    return actor.device.model_dump(mode="json") | unknown | {"problem": answer}
