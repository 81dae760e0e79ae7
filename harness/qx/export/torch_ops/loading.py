# SPDX-License-Identifier: MIT
"""A set of kernels in this process: one library for each device that calls them, gated before it is opened."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from filelock import FileLock

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.devices.device_classes import DEVICE_CLASSES, HOST_CLASS
from qx.contract.workspace import Kernel, Workspace
from qx.export.library import Exporter, open_exporter
from qx.export.names import identifier
from qx.export.torch_ops.runtime import open_library

_SYCL_BACKENDS = {
    traits.torch_backend: torch.get_device_module(traits.torch_backend)
    for traits in DEVICE_CLASSES.values()
    if traits.torch_uses_sycl
}


@dataclass(frozen=True)
class OpenedLibrary:
    handle: ctypes.CDLL
    tag: str
    """Equal for the same code."""


def default_device() -> torch.device:
    available = (name for name, backend in _SYCL_BACKENDS.items() if backend.is_available())
    return torch.device(next(available, DEVICE_CLASSES[HOST_CLASS].torch_backend))


def has_operators(device: torch.device) -> bool:
    return device.type in (*_SYCL_BACKENDS, DEVICE_CLASSES[HOST_CLASS].torch_backend)


def device_name(device: torch.device) -> str:
    """As `--device` takes it."""
    backend = _SYCL_BACKENDS.get(device.type)
    return str(backend.get_device_name(device)) if backend else HOST_CLASS


class Libraries:
    def __init__(self, workspace: Workspace, kernels: Sequence[Kernel]) -> None:
        self._workspace, self._kernels = workspace, kernels
        self._opened: dict[str, OpenedLibrary] = {}

    def on(self, device: torch.device) -> OpenedLibrary:
        name = device_name(device)
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name]

    def describe(self, kernel: Kernel, device: torch.device) -> int:
        function = self.on(device).handle[f"qx_describe_{identifier(kernel.name)}"]
        function.restype = ctypes.c_void_p
        return int(function())

    def _open(self, device: str) -> OpenedLibrary:
        with open_exporter(self._workspace, device, Progress()) as exporter:
            if ungated := exporter.ungated(self._kernels):
                _gate_apart(exporter, ungated)
            library = exporter.build(self._kernels)
        folder = exporter.builder.cache.folder / "operators" / library.dispatch.sha256[:16]
        with FileLock(folder.with_suffix(".lock")):
            path = library.install(folder)["library"]
        return OpenedLibrary(open_library(path, exporter.device, library.runtime), library.name.tag)


def _gate_apart(exporter: Exporter, kernels: Sequence[Kernel]) -> None:
    """In a process of its own: the judge runs reference.py, and must neither see nor change the caller's settings."""
    root, names = exporter.workspace.root, [kernel.name for kernel in kernels]
    arguments = ["export", "--gate-only", "--json", "--device", exporter.device.selector, "--", *names]
    command = [sys.executable, "-P", "-m", "qx", "-C", str(root), *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment, check=False)
    if finished.returncode in (BadInput.status, NeedsPerson.status) and finished.stdout:
        kind = BadInput if finished.returncode == BadInput.status else NeedsPerson
        raise kind(json.loads(finished.stdout)["error"])
    if left := exporter.ungated(kernels):
        raise NeedsPerson(
            f"{left[0].name} was not gated: its files changed meanwhile, or qx ended early (status "
            f"{finished.returncode}). Load again, or see why with `qx -C {root} export --gate-only`."
        )
