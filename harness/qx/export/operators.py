# SPDX-License-Identifier: MIT
"""One kernel as a PyTorch custom operator, which hands the tensors' own memory to an exported library."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from qx.contract.device_classes import DEVICE_CLASSES, HOST_CLASS
from qx.contract.dtypes import DTYPES, Dtype
from qx.contract.workspace import Kernel
from qx.export.signature import Signature
from qx.export.sources import c_name, identifier

Shapes = tuple[tuple[int, ...], ...]
HOST_BACKEND = DEVICE_CLASSES[HOST_CLASS].torch_backend
SYCL_BACKENDS = {
    traits.torch_backend: torch.get_device_module(traits.torch_backend)
    for traits in DEVICE_CLASSES.values()
    if traits.torch_uses_sycl
}


class Operator:
    def __init__(self, kernel: Kernel, library_for: Callable[[torch.device], ctypes.CDLL]) -> None:
        self._kernel, self._contract, self._library_for = kernel, kernel.contract, library_for
        self._signature = Signature(kernel.contract)
        self._plan = functools.lru_cache(maxsize=1024)(self._make_plan)

    def register(self, namespace: str) -> None:
        signature = self._signature
        operator = torch.library.custom_op(
            f"{namespace}::{identifier(self._kernel)}",
            self._run,
            mutates_args=signature.mutated,
            device_types=(HOST_BACKEND, *SYCL_BACKENDS),
            schema=signature.schema,
        )
        operator.register_fake(self._describe)

    def _split(self, arguments: Sequence[Any]) -> tuple[Sequence[torch.Tensor], Sequence[float], Sequence[int]]:
        tensors = len(self._signature.inputs)
        scalars = tensors + len(self._signature.scalars)
        return arguments[:tensors], arguments[tensors:scalars], arguments[scalars:]

    def _run(self, *arguments: Any) -> Any:
        inputs, scalars, passed = self._split(arguments)
        device = inputs[0].device
        if any(tensor.device != device for tensor in inputs):
            raise ValueError(f"{self._kernel.name} needs all its tensors on one device")
        shapes, types = tuple(each.shape for each in inputs), tuple(each.dtype for each in inputs)
        function, dims, allocations = self._plan(shapes, types, tuple(passed), device)
        tensors = {name: self._dense(name, each) for name, each in zip(self._signature.inputs, inputs, strict=True)}
        tensors |= {name: torch.empty(shape, dtype=dtype, device=device) for name, shape, dtype in allocations}
        pointers = [tensors[name].data_ptr() for name in self._contract.arguments if name in tensors]
        backend = SYCL_BACKENDS.get(device.type)
        # On torch's own queue the call is ordered with torch's work, and with the reuse of the scratch memory.
        queue = ctypes.c_void_p(backend.current_stream(device).sycl_queue) if backend else None
        values = (ctypes.c_double * len(scalars))(*scalars)
        if error := function(queue, (ctypes.c_void_p * len(pointers))(*pointers), dims, values):
            raise RuntimeError(error.decode())
        return _packed([tensors[name] for name in self._signature.outputs])

    def _describe(self, *arguments: Any) -> Any:
        """The outputs without their contents, for torch.compile."""
        inputs, _, passed = self._split(arguments)
        dtype = self._dtype([each.dtype for each in inputs])
        dims = self._signature.dimensions([each.shape for each in inputs], passed)
        values = dims | {"itemsize": DTYPES[dtype].itemsize}
        return _packed(
            [
                inputs[0].new_empty(self._signature.shape(name, values), dtype=self._type(name, dtype))
                for name in self._signature.outputs
            ]
        )

    def _make_plan(
        self, shapes: Shapes, types: tuple[torch.dtype, ...], passed: tuple[int, ...], device: torch.device
    ) -> tuple[Any, Any, list[tuple[str, list[int], torch.dtype]]]:
        """All that depends only on the shapes and types: the library's function, the dimensions, what to allocate."""
        signature, dtype = self._signature, self._dtype(types)
        dims = signature.dimensions(shapes, passed)
        values = dims | {"itemsize": DTYPES[dtype].itemsize}
        for name, shape in zip(signature.inputs, shapes, strict=True):
            if list(shape) != (expected := signature.shape(name, values)):
                raise ValueError(f"{self._kernel.name} needs {name} to have the shape {expected}, not {list(shape)}")
        function = self._library_for(device)[c_name(self._kernel, dtype)]
        function.restype = ctypes.c_char_p
        allocated = self._contract.named("out", "scratch")
        allocations = [(name, signature.shape(name, values), self._type(name, dtype)) for name in allocated]
        return function, (ctypes.c_int64 * len(dims))(*dims.values()), allocations

    def _type(self, name: str, dtype: Dtype) -> torch.dtype:
        return DTYPES[self._contract.arguments[name].element(dtype)].torch

    def _dtype(self, types: Sequence[torch.dtype]) -> Dtype:
        names = self._signature.inputs
        for dtype in self._contract.dtypes:
            if list(types) == [self._type(name, dtype) for name in names]:
                return dtype
        allowed = [
            ", ".join(self._contract.arguments[name].element(dtype) for name in names)
            for dtype in self._contract.dtypes
        ]
        raise TypeError(
            f"{self._kernel.name}({', '.join(names)}) takes ({') or ('.join(allowed)}), "
            f"not ({', '.join(map(str, types))})"
        )

    def _dense(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        """An input is copied only where the kernel could not read it as it lies."""
        if tensor.is_contiguous() and tensor.data_ptr() % self._contract.alignment == 0:
            return tensor
        if name in self._signature.mutated:
            raise ValueError(
                f"{self._kernel.name} changes {name} in place, so it must be contiguous, "
                f"and aligned to {max(self._contract.alignment, tensor.element_size())} bytes"
            )
        return tensor.clone(memory_format=torch.contiguous_format)


def _packed(outputs: list[torch.Tensor]) -> torch.Tensor | tuple[torch.Tensor, ...] | None:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
