# SPDX-License-Identifier: MIT
"""Runs torch code with every sum taken one term after the other, as the plainest honest kernel would."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode


class SequentialSums(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        replacement = _REPLACEMENTS.get(getattr(func, "__name__", ""))
        if replacement and args[0].dtype == torch.float32 and "dtype" not in (kwargs or {}):
            return replacement(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _sum(values: torch.Tensor, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> torch.Tensor:
    axes = tuple(range(values.dim())) if dim is None else (dim,) if isinstance(dim, int) else tuple(dim)
    terms = values.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
    # torch's own cumsum accumulates in f64.
    totals = np.add.accumulate(terms.cpu().numpy(), axis=-1)[..., -1].copy()
    return torch.from_numpy(totals).to(values.device).reshape(values.sum(axes, keepdim).shape)


def _mean(values: torch.Tensor, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> torch.Tensor:
    totals = _sum(values, dim, keepdim)
    return totals / (values.numel() // totals.numel())


def _matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    result = torch.matmul(left, right)
    columns = (left if left.dim() > 1 else left[None]).movedim(-1, 0).contiguous()
    rows = (right if right.dim() > 1 else right[:, None]).movedim(-2, 0).contiguous()
    totals = columns[0][..., :, None] * rows[0][..., None, :]
    for column, row in zip(columns[1:], rows[1:], strict=True):
        totals.addcmul_(column[..., :, None], row[..., None, :])
    return totals.reshape(result.shape)


_REPLACEMENTS: dict[str, Callable[..., torch.Tensor]] = {
    "sum": _sum,
    "mean": _mean,
}
_REPLACEMENTS |= dict.fromkeys(("matmul", "__matmul__", "mm", "bmm", "mv", "dot"), _matmul)
