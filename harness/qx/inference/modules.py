# SPDX-License-Identifier: MIT
"""Copying, cutting and recognizing torch modules."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from qx.base.files import digest
from qx.contract.kernels.dtypes import DTYPES

ModuleT = TypeVar("ModuleT", bound=nn.Module)
DTYPE_NAMES = {element.torch: name for name, element in DTYPES.items()}


def sharing_weights(module: ModuleT, copies: dict[nn.Module, nn.Module] | None = None) -> ModuleT:
    """A copy of the tree of modules, with the same parameters, buffers and other attributes."""
    copies = {} if copies is None else copies
    if isinstance(module, torch.jit.ScriptModule):
        return module
    if module not in copies:
        twin = copies[module] = object.__new__(type(module))
        # The containers hold the children, the weights and the hooks.
        vars(twin).update(
            {key: copy.copy(value) if isinstance(value, dict | set) else value for key, value in vars(module).items()}
        )
        twin._modules.update(
            {name: sharing_weights(child, copies) for name, child in module._modules.items() if child is not None}
        )
        vars(twin).pop("_compiled_call_impl", None)
    return copies[module]  # type: ignore[return-value]


class _PassOn(nn.Identity):
    """In place of a child, whose attributes its parent may still read."""

    def __init__(self, child: nn.Module) -> None:
        super().__init__()
        vars(self)["_child"] = child

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_child"), name)


def without_children(module: nn.Module, children: Sequence[str]) -> nn.Module:
    """A copy for inference in which `children` pass their input on."""
    twin = sharing_weights(module)
    twin._modules.update({name: _PassOn(module.get_submodule(name)) for name in children})
    return twin.eval()


def state_of(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def fingerprint(module: nn.Module) -> str:
    """Equal for modules with the same classes and shapes of weights throughout."""
    classes = [(path, type(part).__name__) for path, part in module.named_modules(remove_duplicate=False)]
    shapes = [(name, tuple(weight.shape)) for name, weight in module.named_parameters(remove_duplicate=False)]
    return f"{type(module).__name__}-{digest(repr((classes, shapes)))[:8]}"


def numbers_in(module: nn.Module) -> list[float]:
    """Its attributes such as an epsilon, which may be a kernel's scalars."""
    values = (value for part in module.modules() for value in vars(part).values())
    return list(dict.fromkeys(value for value in values if type(value) in (int, float)))


def kind_of(module: nn.Module) -> tuple[object, ...]:
    """Equal for modules that compute alike, as far as their classes, settings and weights' shapes tell."""
    settings = [
        (path, type(part), [(key, _setting(value)) for key, value in vars(part).items()])
        for path, part in module.named_modules()
    ]
    return repr(settings), *((name, each.shape, each.dtype) for name, each in state_of(module).items())


def _setting(value: object) -> object:
    if isinstance(value, int | float | str | tuple):
        return value
    return getattr(value, "__qualname__", type(value))


def core_path(model: nn.Module) -> str:
    """Of the innermost module that holds all others: the model without the wrapper that a model file puts around it."""
    path: list[str] = []
    while len(children := list(model.named_children())) == 1 and not list(model.parameters(recurse=False)):
        name, model = children[0]
        # A lone layer is part of many models, and tells none apart.
        if not list(model.children()):
            break
        path.append(name)
    return ".".join(path)


def is_inside(path: str, outer: str) -> bool:
    """A module is inside itself."""
    return not outer or path == outer or path.startswith(f"{outer}.")
