# SPDX-License-Identifier: MIT
"""Torch's fused functions as plain sums, so that an oracle which calls one still shows the error of an honest sum.

Each takes the arguments of torch's function of that name, and returns None for a form that it does not cover.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = input @ weight.t()
    return product if bias is None else product + bias


def _logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    top = input.amax(dim, keepdim=True).nan_to_num(0, 0, 0)
    result = top + (input - top).exp().sum(dim, keepdim=True).log()
    return result if keepdim else result.squeeze(dim)


def _softmax(input: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Tensor | None:
    if dim is None:
        return None
    terms = (input - input.amax(dim, keepdim=True)).exp()
    return terms / terms.sum(dim, keepdim=True)


def _log_softmax(input: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Tensor | None:
    if dim is None:
        return None
    shifted = input - input.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _norm(input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor | None:
    return (input * input).sum(dim, keepdim=keepdim).sqrt() if p in (2, "fro") else None


def _standardized(input: Tensor, axes: list[int], eps: float) -> Tensor:
    centred = input - input.mean(axes, keepdim=True)
    return centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()


def _scaled(values: Tensor, weight: Tensor | None, bias: Tensor | None, *, by_channel: bool = True) -> Tensor:
    def spread(factors: Tensor) -> Tensor:
        return factors.reshape(-1, *[1] * (values.dim() - 2)) if by_channel else factors

    values = values if weight is None else values * spread(weight)
    return values if bias is None else values + spread(bias)


def _layer_norm(
    input: Tensor, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    return _scaled(_standardized(input, [*range(-len(shape), 0)], eps), weight, bias, by_channel=False)


def _group_norm(input: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any) -> Tensor:
    return _scaled(_standardized(input.reshape(len(input), groups, -1), [2], eps).reshape(input.shape), weight, bias)


def _batch_norm(input: Tensor, *_: Any, training: bool = False, **given: Any) -> Tensor | None:
    axes = [0, *range(2, input.dim())]
    return _scaled(_standardized(input, axes, given["eps"]), given["weight"], given["bias"]) if training else None


def _instance_norm(input: Tensor, *_: Any, use_input_stats: bool = False, **given: Any) -> Tensor | None:
    if not use_input_stats:
        return None
    return _scaled(_standardized(input, [*range(2, input.dim())], given["eps"]), given["weight"], given["bias"])


SPELLED_OUT: dict[str, Callable[..., Tensor | None]] = {
    "linear": _linear,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "norm": _norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
}
