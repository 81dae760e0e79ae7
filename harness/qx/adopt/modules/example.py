# SPDX-License-Identifier: MIT
"""One call of a module, and the tensors and numbers in it that can become a kernel's arguments."""

import inspect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any, cast

import torch
from torch.utils import _pytree as pytree

from qx.base.errors import BadInput

Source = int | str
"""A position among the arguments, or a path: `1.0` inside one, `kwargs.mask`, `self.linear.weight`."""
STATE = "self."


class UnsuitableModule(BadInput):
    """The module cannot become a contract."""

    def __init__(self, reason: str, where: object = None) -> None:
        super().__init__(f"{where}: {reason}" if where else reason)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Example:
    module: torch.nn.Module
    args: Sequence[Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    weight: float = 1
    bounds: Mapping[torch.Tensor, tuple[int, int]] = field(default_factory=dict)
    """For integer tensors that hold no data: the least value, and the one past the greatest."""

    @cached_property
    def values(self) -> dict[Source, Any]:
        """The inputs' tensors and floats, then the module's parameters, buffers and other tensors."""
        inputs = {key: value for key, value in self._inputs[0].items() if isinstance(value, torch.Tensor | float)}
        attributes = (
            (f"{path}.{name}".lstrip("."), value)
            for path, part in self.module.named_modules()
            for name, value in vars(part).items()
            if isinstance(value, torch.Tensor)
        )
        state = itertools.chain(self.module.named_parameters(), self.module.named_buffers(), attributes)
        return inputs | {STATE + name: tensor for name, tensor in state}

    def call(self, values: Mapping[Source, Any]) -> list[Any]:
        """The module as written, with `values` in place of its own and its inputs'. Returns the outputs, flattened."""
        leaves, layout = self._inputs
        args, kwargs = pytree.tree_unflatten([values.get(key, value) for key, value in leaves.items()], layout)
        state = {str(key).removeprefix(STATE): value for key, value in values.items() if is_state(key)}
        with torch.inference_mode(False), torch.no_grad():
            result = torch.func.functional_call(self.module, state, args, kwargs)
        return [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]

    def word_for(self, source: Source) -> str:
        """What the module's code calls it."""
        first, _, rest = str(source).partition(".")
        if not first.isdigit():
            return rest
        parameters = inspect.signature(self.module.forward).parameters.values()
        named = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        word = named[int(first)] if int(first) < len(named) else f"x{first}"
        return f"{'x' if word == 'input' else word}.{rest}".rstrip(".")

    @cached_property
    def _inputs(self) -> tuple[dict[Source, Any], pytree.TreeSpec]:
        leaves, layout = pytree.tree_flatten_with_path((tuple(self.args), dict(self.kwargs)))
        sources: dict[Source, Any] = {}
        for path, value in leaves:
            is_keyword, *keys = (astuple(cast(Any, key))[0] for key in path)
            is_position = not is_keyword and len(keys) == 1
            sources[keys[0] if is_position else ".".join(["kwargs"] * is_keyword + [*map(str, keys)])] = value
        return sources, layout


def is_state(source: Source) -> bool:
    return str(source).startswith(STATE)


def brief(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0][:300]}".rstrip(".: ")
