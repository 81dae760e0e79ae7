# SPDX-License-Identifier: MIT
"""Asking each node what it has: its qx, toolchain, cores and devices."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qx.base.errors import QxError
from qx.base.progress import Progress
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace
from qx.device.sandbox import POLL_S
from qx.device.session import Machine, scratch_folder
from qx.device.toolchain import cache_folder
from qx.fleet.inventory import Node, code_digest


def survey(settings: Settings, progress: Progress) -> list[Node]:
    """A node that offers no cores only coordinates, and is left alone."""
    nodes = [
        Node(each["NodeID"], each["NodeManagerAddress"], int(offered["CPU"]), int(offered.get("memory", 0)))
        for each in ray.nodes()  # type: ignore[no-untyped-call]
        if each["Alive"] and (offered := each["Resources"]).get("CPU", 0) >= 1
    ]
    task = ray.remote(_inspect)
    asked = [task.options(**pinned_to(node.id), max_retries=0).remote(node, settings, code_digest()) for node in nodes]
    found = answers(asked, "finding the nodes' devices", progress)
    return [
        replace(node, problem=answer) if isinstance(answer, str) else answer
        for node, answer in zip(nodes, found, strict=True)
    ]


def pinned_to(node_id: str) -> dict[str, Any]:
    """Ray's options for work on that node which leaves its cores to the builds."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def answers(references: Sequence[Any], stage: str, progress: Progress) -> list[Any]:
    """Each call's result, or in words why it has none."""
    while pending := ray.wait(list(references), num_returns=len(references), timeout=POLL_S)[1] if references else []:
        progress.stage(stage, len(references) - len(pending), len(references))
    return [_answer(reference) for reference in references]


def _answer(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except RayError as error:
        return error_summary(error)


def error_summary(error: RayError) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    return str(cause) if isinstance(cause, QxError) else lines[-1 if isinstance(error, RayTaskError) else 0][:300]


@contextmanager
def node_scratch(settings: Settings) -> Iterator[Workspace]:
    """An empty folder on this node, with the driver's settings."""
    if settings.compiler and settings.compiler.startswith("~/"):
        # HOME is Ray's own here.
        settings = settings.model_copy(update={"compiler": f"~{getpass.getuser()}{settings.compiler[1:]}"})
    with scratch_folder(Workspace(cache_folder() / "node", settings)) as folder:
        yield Workspace(folder, settings)


def _inspect(node: Node, settings: Settings, drivers_code: str) -> Node:
    if code_digest() != drivers_code:
        return replace(node, problem="its qx differs from the driver's. Install the same one on every node")
    with node_scratch(settings) as workspace:
        machine = Machine(workspace, workspace.root, Progress())
    return replace(node, compiler=machine.compiler.toolchain.version, devices=machine.devices)
