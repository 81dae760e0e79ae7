# SPDX-License-Identifier: MIT
"""Runs torch code with functions such as exp and erf a step off, as a device's own may be."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FUNCTIONS = frozenset({"erf", "erfc", "exp", "exp2", "log", "log2", "sigmoid", "tanh", "sin", "cos", "rsqrt"})


class InexactFunctions(TorchFunctionMode):
    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "").removeprefix("special_") not in _FUNCTIONS or result.dtype != torch.float32:
            return result
        steps = torch.randint(-1, 2, result.shape, generator=self._generator).to(result.device)
        return result * (1 + torch.finfo(torch.float32).eps * steps)
