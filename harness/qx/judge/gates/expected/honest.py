# SPDX-License-Identifier: MIT
"""Runs torch code as an honest kernel might: with sums taken term by term in any order, and functions a step off."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from qx.judge.gates.expected.spelled_out import SPELLED_OUT

_FUNCTIONS = frozenset({"erf", "erfc", "exp", "exp2", "log", "log2", "sigmoid", "tanh", "sin", "cos", "rsqrt"})
# A product with so few terms in all is summed in one go, and a larger one step by step.
_PRODUCT_TERMS = 1 << 22


class SequentialSums(TorchFunctionMode):
    """With a generator each sum takes its terms in a random order, as atomics do."""

    def __init__(self, precision: torch.dtype, generator: torch.Generator | None = None) -> None:
        self._precision, self._generator = precision, generator
        replacements: dict[str, Callable[..., torch.Tensor]] = {"sum": self._sum, "mean": self._mean}
        replacements |= dict.fromkeys(("matmul", "__matmul__", "mm", "bmm", "mv", "dot"), self._matmul)
        self._replacements = replacements | {"cumsum": self._cumsum}

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        scatters = name.rstrip("_") in ("index_add", "scatter_add")
        result = func(*self._reordered(name, args) if scatters else args, **kwargs or {})
        if name in SPELLED_OUT and args and args[0].dtype == self._precision and args[0].numel() and args[0].dim():
            with self, contextlib.suppress(TypeError):  # torch takes several spellings of its arguments
                spelled = SPELLED_OUT[name](*args, **kwargs or {})
                return result if spelled is None else spelled
        is_plain = name in self._replacements and set(kwargs or ()) <= {"dim", "keepdim"} and args
        if is_plain and args[0].dtype == self._precision and args[0].numel() and result.numel() and args[0].dim():
            return self._replacements[name](*args, **kwargs or {}).reshape(result.shape)
        return result

    def _order(self, count: int, device: torch.device) -> torch.Tensor:
        order = torch.randperm(count, generator=self._generator) if self._generator else torch.arange(count)
        return order.to(device)

    def _sum(self, values: torch.Tensor, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> torch.Tensor:
        axes = tuple(range(values.dim())) if dim is None else (dim,) if isinstance(dim, int) else tuple(dim)
        terms = values.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
        return self._cumsum(terms[..., self._order(terms.shape[-1], terms.device)], -1)[..., -1].clone()

    def _mean(
        self, values: torch.Tensor, dim: int | Sequence[int] | None = None, keepdim: bool = False
    ) -> torch.Tensor:
        totals = self._sum(values, dim)
        return totals / (values.numel() // totals.numel())

    def _cumsum(self, values: torch.Tensor, dim: int) -> torch.Tensor:
        """torch's own accumulates in f64."""
        with np.errstate(all="ignore"):
            return torch.from_numpy(np.add.accumulate(values.detach().cpu().numpy(), axis=dim)).to(values.device)

    def _matmul(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        columns = (left if left.dim() > 1 else left[None]).movedim(-1, 0)[..., :, None]
        rows = (right if right.dim() > 1 else right[:, None]).movedim(-2, 0)[..., None, :]
        totals = torch.zeros_like(columns[0] * rows[0])
        if totals.numel() * len(rows) <= _PRODUCT_TERMS:
            return self._sum(columns.movedim(0, -1) * rows.movedim(0, -1), -1)
        columns, rows = columns.contiguous(), rows.contiguous()
        for index in self._order(len(rows), torch.device("cpu")).tolist():
            totals.addcmul_(columns[index], rows[index])
        return totals

    def _reordered(self, name: str, args: Sequence[Any]) -> Sequence[Any]:
        if len(args) != 4 or not (args[2].dim() and args[3].dim()):
            return args
        totals, axis, index, terms = args
        index_axis = 0 if name.startswith("index") else axis
        order = self._order(index.shape[index_axis], index.device)
        return totals, axis, index.index_select(index_axis, order), terms.index_select(axis, order)


class InexactFunctions(TorchFunctionMode):
    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "").removeprefix("special_") not in _FUNCTIONS or not result.is_floating_point():
            return result
        return moved(result, self._generator, torch.finfo(result.dtype).eps)


def moved(data: torch.Tensor, generator: torch.Generator, step: float) -> torch.Tensor:
    """Each element up or down by `step` of itself, or as it is."""
    return data + data.nan_to_num(0, 0, 0) * step * torch.randint(-1, 2, data.shape, generator=generator).to(data)
