# SPDX-License-Identifier: MIT
"""A call with tensors that require gradients. It runs, and a backward pass through any of its results raises."""

from collections.abc import Callable
from typing import Any

import torch

from qx.export.signature import Signature
from qx.export.torch_ops.tracing import Results

_LIBRARY = torch.library.Library("qx_internal", "FRAGMENT")  # type: ignore[no-untyped-call]


def _refuse(gradient: torch.Tensor, size: list[int], dtype: torch.dtype, kernel: str) -> torch.Tensor:
    raise RuntimeError(f"{kernel} has no gradient. Detach its inputs, or train with torch's own operation.")


# torch.compile traces the backward pass with the forward one. As an operator, the error waits until that pass runs.
_LIBRARY.define("no_gradient(Tensor gradient, SymInt[] size, ScalarType dtype, str kernel) -> Tensor")  # type: ignore[no-untyped-call]
torch.library.impl("qx_internal::no_gradient", "CompositeExplicitAutograd", _refuse, lib=_LIBRARY)
torch.library.register_fake(
    "qx_internal::no_gradient", lambda gradient, size, dtype, _: gradient.new_empty(size, dtype=dtype), lib=_LIBRARY
)


class _Opaque(torch.autograd.Function):
    """Makes what `compute` returns depend on `tensors`."""

    @staticmethod
    def forward(ctx: Any, kernel: str, compute: Callable[[], Results], *tensors: torch.Tensor) -> Results:
        ctx.kernel, ctx.inputs = kernel, [(tensor.shape, tensor.dtype) for tensor in tensors]
        return compute()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradient = next(each for each in gradients if each is not None and each.is_floating_point())
        refusals = [
            torch.ops.qx_internal.no_gradient(gradient, size, dtype, ctx.kernel) if is_needed else None
            for (size, dtype), is_needed in zip(ctx.inputs, ctx.needs_input_grad[2:], strict=True)
        ]
        return None, None, *refusals


def recorded_call(op: Any, kernel: str, signature: Signature, /, *arguments: Any, **outputs: torch.Tensor) -> Results:
    given = dict(zip(signature.parameters, (*arguments, *outputs.values()), strict=True))
    tensors = [each for each in given.values() if isinstance(each, torch.Tensor)]
    if any(dual.tangent is not None for dual in map(torch.autograd.forward_ad.unpack_dual, tensors)):
        raise NotImplementedError(f"{kernel} has no forward derivative. Use torch's own operation.")

    def opaque(compute: Callable[[], Results]) -> Any:
        return _Opaque.apply(kernel, compute, *tensors)  # type: ignore[no-untyped-call]

    # Copying a tensor onto itself changes only its history, by torch's own rules for leaves and views.
    for tensor in (given[name] for name in signature.mutated):
        if tensor is not None and tensor.is_floating_point():
            tensor.copy_(opaque(tensor.clone))
    if signature.outputs:
        results: Results = opaque(lambda: op(*arguments, **outputs))
        return results
    with torch.no_grad():
        op(*arguments, **outputs)
    return None
