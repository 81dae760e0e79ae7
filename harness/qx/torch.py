# SPDX-License-Identifier: MIT
"""A workspace's routed kernels as PyTorch custom operators. `load` is all that this module offers."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from qx.base.progress import Progress
from qx.contract.device_classes import HOST_CLASS
from qx.contract.workspace import Workspace
from qx.device.toolchain import find_toolchain
from qx.export.library import build_library
from qx.export.operators import HOST_BACKEND, SYCL_BACKENDS, Operator
from qx.export.runtime import loaded_files, open_library, require_same_runtime

__all__ = ["load"]


def load(workspace: str | os.PathLike[str] = ".", kernels: Sequence[str] = (), namespace: str = "qx") -> Any:
    """Registers `kernels`, or all, as `torch.ops.<namespace>.<kernel>`, and returns `torch.ops.<namespace>`.

    An operator takes the kernel's input tensors, its scalars, and then the dimensions that no input's shape tells.
    It returns the outputs, and changes in-out tensors in place. The library for torch.xpu's device, or without one
    for the CPU, is built or found now; that for another device at its first call.
    """
    found = Workspace.find(Path(workspace))
    chosen = found.kernels(kernels)
    require_same_runtime(find_toolchain(found.settings.compiler), loaded_files(), torch.version.xpu)

    @functools.cache
    def library_named(device: str) -> ctypes.CDLL:
        return open_library(build_library(found, chosen, device, Progress()))

    def library_for(device: torch.device) -> ctypes.CDLL:
        backend = SYCL_BACKENDS.get(device.type)
        return library_named(backend.get_device_name(device) if backend else HOST_CLASS)

    available = (name for name, backend in SYCL_BACKENDS.items() if backend.is_available())
    library_for(torch.device(next(available, HOST_BACKEND)))
    for kernel in chosen:
        Operator(kernel, library_for).register(namespace)
    return getattr(torch.ops, namespace)
