# SPDX-License-Identifier: MIT
"""The actor that owns one device: a `Runner` on a copy of the workspace."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import psutil
import torch

from qx.base.errors import BadInput, DeviceFails, NeedsPerson, OutOfTime, QxError
from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.device.checkup import examine
from qx.device.discovery import at_requested_tier
from qx.device.session import DeviceSession, Machine
from qx.experiment.runner import Runner
from qx.fleet.builds import BuildNodes, ClusterBuilder
from qx.fleet.inventory import show_only
from qx.fleet.nodes import node_scratch
from qx.fleet.snapshots import Files, Mirror
from qx.judge.gates.expected.reference import keep_freed_memory
from qx.judge.judge import Judge


@dataclass(frozen=True)
class DeviceFacts:
    device: Device
    runs_model_code: bool
    setup: str


@dataclass(frozen=True)
class StatusUpdate:
    stage: tuple[str, int, int]
    notes: list[str]


class RunnerActor:
    """`update` and `close` are answered while another call works."""

    def __init__(self, device: Device, build_nodes: BuildNodes, neighbours: int) -> None:
        self._wanted, self._build_nodes, self._neighbours = device, build_nodes, neighbours
        self._stack, self._working = ExitStack(), threading.Lock()
        self._stage = ("starting", 0, 0)
        self._notes: list[str] = []
        self._progress = Progress(self._on_stage, self._notes.append)

    def open(self) -> DeviceFacts:
        session = self._session()
        session.builder = ClusterBuilder(session.builder, self._build_nodes)
        session.self_test()
        # Ray leaves an actor one thread, and the oracle needs this device's share of the node.
        cores = min(psutil.cpu_count(logical=False) or 1, len(psutil.Process().cpu_affinity() or [0]))
        torch.set_num_threads(max(1, cores // self._neighbours))
        keep_freed_memory()
        self._runner = Runner(Judge(session))
        device, toolchain = session.device, session.builder.compiler.toolchain
        return DeviceFacts(device, self._runner.runs_model_code, f"{device.driver} {device.tier} {toolchain.version}")

    def examine(self) -> dict[str, Any]:
        session = self._session()
        return examine(session) | {"sandboxed": session.sandboxed}

    def call(
        self, files: Files, seconds: float, method: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, StatusUpdate]:
        """`method` is the runner's. An expected error is returned, as one of the kinds that unpickle."""
        deadline = time.monotonic() + seconds
        with self._working:
            self._progress.deadline = deadline
            try:
                self._mirror.show(files)
                result = method(self._runner, *arguments)
            except OSError as error:
                result = DeviceFails(f"on its node, {error}.")
            except QxError as error:
                kinds = (DeviceFails, NeedsPerson, BadInput, OutOfTime, QxError)
                said = str(error).replace(f"{self._mirror.root}/", "")
                result = next(kind for kind in kinds if isinstance(error, kind))(said)
        return result, self.update()

    def update(self) -> StatusUpdate:
        return StatusUpdate(self._stage, [self._notes.pop(0) for _ in range(len(self._notes))])

    def close(self) -> None:
        self._progress.cancel()
        with self._working:
            self._stack.close()

    def _session(self) -> DeviceSession:
        """The device must be the one that the survey saw; every worker then proves that it has it too."""
        wanted = self._wanted
        show_only(wanted)
        scratch = self._stack.enter_context(node_scratch(self._build_nodes.settings))
        self._mirror = Mirror(scratch.root / "workspace")
        machine = Machine(replace(scratch, root=self._mirror.root), scratch.root, self._progress)
        for device in machine.devices:
            if (device.name, device.backend, device.uuid) == (wanted.name, wanted.backend, wanted.uuid):
                return machine.session(at_requested_tier(device))
        raise DeviceFails(f"its actor sees {[device.name for device in machine.devices]} in place of {wanted.name}.")

    def _on_stage(self, name: str, done: int, total: int) -> None:
        self._stage = (name, done, total)
