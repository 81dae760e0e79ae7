# SPDX-License-Identifier: MIT
"""A workspace's kernels in PyTorch: `load` gives them as operators, and `apply` puts them into a model."""

import keyword
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from qx.base.errors import BadInput
from qx.contract.workspace import Workspace
from qx.export.torch_ops.namespace import load_operators
from qx.inference.modules import ModuleT
from qx.inference.stored import with_stored_swaps

__all__ = ["apply", "load"]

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
    return load_operators(
        found, found.implemented_kernels([kernels] if isinstance(kernels, str) else kernels), namespace
    )


def apply(model: ModuleT, workspace: str | os.PathLike[str] = ".") -> ModuleT:
    """Returns the model with the swaps that `qx torch compare --apply` has stored for it on its device.

    The result shares its weights with `model`, which stays as it is. With nothing stored, it is `model` itself.
    Other shapes, dtypes and devices, and training, go to the modules' own code.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"apply takes a torch.nn.Module, not {type(model).__name__}")
    return with_stored_swaps(model, Workspace.find(Path(workspace)))
