# SPDX-License-Identifier: MIT
"""A workspace's routed kernels as PyTorch operators. `load` is all that this module offers."""

import functools
import keyword
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from qx.base.errors import BadInput
from qx.contract.workspace import Workspace
from qx.device.toolchain import find_toolchain
from qx.export.library import tag_of
from qx.export.names import require_distinct
from qx.export.torch_ops.bridge import open_bridge
from qx.export.torch_ops.loading import Libraries, default_device
from qx.export.torch_ops.registration import register
from qx.export.torch_ops.runtime import loaded_files, require_same_runtime

__all__ = ["load"]

_TORCHS_OWN = ("aten", "prim", "prims", "qx_internal")


def load(workspace: str | os.PathLike[str] = ".", kernels: Sequence[str] = (), namespace: str = "qx") -> Any:
    """Returns a namespace of `torch.ops` with an operator for each of `kernels`, or for all.

    These operators keep their code whatever is loaded later. `torch.ops.<namespace>.<kernel>` is the latest one.

    An operator takes the kernel's input tensors, its scalars, and then the dimensions that no input's shape tells.
    It returns the outputs, and changes in-out tensors in place. The library for torch.xpu's device, or without one
    for the CPU, is gated and built or found now; that for another device at its first call.
    """
    if (
        not re.fullmatch(r"[A-Za-z]\w*", namespace, re.ASCII)
        or keyword.iskeyword(namespace)
        or namespace in _TORCHS_OWN
    ):
        raise BadInput(f"the namespace {namespace!r} is no name, or is taken. Use one such as my_kernels.")
    found = Workspace.find(Path(workspace))
    chosen = found.kernels([kernels] if isinstance(kernels, str) else kernels)
    require_distinct(kernel.name for kernel in chosen)
    toolchain = find_toolchain(found.settings.compiler)
    require_same_runtime(toolchain, loaded_files(), torch.version.xpu)
    libraries = Libraries(found, chosen)
    # The folder counts, since another device's library is still to be built from it.
    lasting = f"{namespace}_{tag_of(str(found.root), libraries.on(default_device()).tag)}"
    for kernel in chosen:
        register(open_bridge(toolchain), kernel, functools.partial(libraries.describe, kernel), lasting, namespace)
    return getattr(torch.ops, lasting)
