# SPDX-License-Identifier: MIT
"""A model in which kernels stand in for modules. Any call that a swap was not judged for goes to the module's code."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.swaps import Swap
from qx.contract.workspace import Kernel, Workspace
from qx.export.names import operator_name
from qx.export.signature import Signature
from qx.export.torch_ops.namespace import load_operators
from qx.inference.modules import ModuleT, sharing_weights


class KernelCall:
    """How a swap calls its operator."""

    def __init__(self, swap: Swap, kernel: Kernel, operator: Any, device: torch.device) -> None:
        signature, case = Signature(kernel.contract), Case(dtype=swap.dtype, shape=swap.dims)
        self.swap, self.operator, self.device_type, self.result = swap, operator, device.type, swap.result
        self.inputs = [(DTYPES[each.dtype].torch, each.shape) for each in swap.inputs]
        self.tensors = [
            (swap.tensors.get(name), kernel.contract.arguments[name].sizes(case)) for name in signature.inputs
        ]
        self.numbers = [*(swap.scalars[name] for name in signature.scalars), *map(swap.dims.get, signature.passed)]


class Operators:
    """Each kernel is a library of its own, so that any set of them finds what an earlier set has built."""

    def __init__(self, workspace: Workspace, device: torch.device) -> None:
        self._workspace, self._device = workspace, device
        self._loaded: dict[str, tuple[Kernel, Any]] = {}

    def call_for(self, swap: Swap) -> KernelCall:
        if swap.kernel not in self._loaded:
            kernel = self._workspace.kernel(swap.kernel)
            namespace = load_operators(self._workspace, [kernel], "qx_swaps")
            self._loaded[swap.kernel] = kernel, getattr(namespace, operator_name(kernel.name)).default
        return KernelCall(swap, *self._loaded[swap.kernel], self._device)


class ModuleSwap:
    """One swap in one module. A decoder makes hundreds of these calls for each token, so all is looked up here."""

    def __init__(self, module: nn.Module, call: KernelCall) -> None:
        self._module, self._then = module, tuple(call.swap.then)
        self._operator, self._device_type, self._result = call.operator, call.device_type, call.result
        self._inputs, self._numbers, self._threads = call.inputs, call.numbers, call.swap.threads
        self._skipped = [
            (parent, name, child)
            for path, parent in module.named_modules()
            for name, child in parent.named_children()
            if (path or name).partition(".")[0] not in self._then
        ]
        self._tensors = [(*_holder(module, source), sizes) for source, sizes in call.tensors]

    def __call__(self, args: Sequence[Any]) -> torch.Tensor | None:
        """None where the module's own code has to run."""
        if self._threads and self._threads != _thread_count():
            return None
        result = self.kernels_result(args)
        if result is not None:
            for name in self._then:
                result = self._module._modules[name](result)  # type: ignore[misc]
        return result

    def kernels_result(self, args: Sequence[Any]) -> torch.Tensor | None:
        if len(args) != len(self._inputs):
            return None
        for given, (dtype, shape) in zip(args, self._inputs):  # noqa: B905
            if type(given) is not torch.Tensor or given.is_nested or given.shape != shape or given.dtype != dtype:
                return None
        if self._module.training or args[0].device.type != self._device_type:
            return None
        # A child that was replaced, as by an adapter, or that is watched by a hook, must be called.
        for parent, name, child in self._skipped:
            if parent._modules[name] is not child or child.training or child._forward_hooks or child._forward_pre_hooks:
                return None
        if torch.is_autocast_enabled(self._device_type):
            return None
        tensors: list[torch.Tensor | None] = []
        records_gradients = torch.is_grad_enabled()
        for holder, key, sizes in self._tensors:
            if key is None:
                tensors.append(None)
                continue
            tensor = args[key] if holder is None else holder.get(key)
            if type(tensor) not in _PLAIN or (records_gradients and tensor.requires_grad):
                return None
            if tensor.shape != sizes:
                if tensor.numel() != torch.Size(sizes).numel():
                    return None
                tensor = tensor.reshape(sizes)
            tensors.append(tensor)
        result: torch.Tensor = self._operator(*tensors, *self._numbers)
        return result if result.shape == self._result else result.view(self._result)


_PLAIN = (torch.Tensor, nn.Parameter)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _thread_count() -> int:
    """torch.compile cannot trace this, but compiles anew whenever the number changes."""
    return torch.get_num_threads()


def _holder(module: nn.Module, source: int | str | None) -> tuple[Any, Any]:
    """The mapping that holds a weight, and its key. A weight is fetched at each call, since it may be replaced."""
    if not isinstance(source, str):
        return None, source
    path, _, name = source.rpartition(".")
    owner = module.get_submodule(path)
    return (owner._parameters if name in owner._parameters else owner._buffers), name


class SwappedForward:
    """A module's `forward`. The module keeps its class, its children and its keys in a state_dict."""

    def __init__(self, module: nn.Module, calls: Sequence[KernelCall]) -> None:
        self.module, self._swaps = module, [ModuleSwap(module, call) for call in calls]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            for swap in self._swaps:
                if (result := swap(args)) is not None:
                    return result
        return type(self.module).forward(self.module, *args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "SwappedForward":
        twin = object.__new__(SwappedForward)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """An operator lives in this process alone, so a pickled model is the original."""
        return functools.partial, (type(self.module).forward, self.module)


def swapped(model: ModuleT, calls: Mapping[str, Sequence[KernelCall]]) -> ModuleT:
    """A copy that shares the weights. `calls` are by the module's path."""
    twin = unswapped(model)
    for path, own in calls.items():
        module = twin.get_submodule(path)
        # A forward that someone else has set may do more than the class's does.
        if "forward" not in vars(module):
            module.forward = SwappedForward(module, own)
    return twin


def unswapped(model: ModuleT) -> ModuleT:
    twin = sharing_weights(model)
    for module in twin.modules():
        if isinstance(vars(module).get("forward"), SwappedForward):
            del module.forward
    return twin


def by_path(calls: Iterable[KernelCall]) -> dict[str, list[KernelCall]]:
    paths: dict[str, list[KernelCall]] = {}
    for call in calls:
        for path in call.swap.modules:
            paths.setdefault(path, []).append(call)
    return paths
