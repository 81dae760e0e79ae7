# SPDX-License-Identifier: MIT
"""A set of kernels as a lasting namespace of torch.ops."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from qx.contract.workspace import Kernel, Workspace
from qx.device.toolchain import find_toolchain
from qx.export.library import tag_of
from qx.export.names import require_distinct
from qx.export.torch_ops.bridge import open_bridge
from qx.export.torch_ops.loading import Libraries, default_device
from qx.export.torch_ops.registration import register
from qx.export.torch_ops.runtime import loaded_files, require_same_runtime


def load_operators(workspace: Workspace, kernels: Sequence[Kernel], namespace: str) -> Any:
    require_distinct(kernel.name for kernel in kernels)
    toolchain = find_toolchain(workspace.settings.compiler)
    require_same_runtime(toolchain, loaded_files(), torch.version.xpu)
    libraries = Libraries(workspace, kernels)
    # The folder counts, since another device's library is still to be built from it.
    lasting = f"{namespace}_{tag_of(str(workspace.root), libraries.on(default_device()).tag)}"
    for kernel in kernels:
        register(open_bridge(toolchain), kernel, functools.partial(libraries.describe, kernel), lasting, namespace)
    return getattr(torch.ops, lasting)
