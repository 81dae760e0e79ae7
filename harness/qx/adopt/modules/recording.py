# SPDX-License-Identifier: MIT
"""Records the torch calls that a module makes, as its code spells them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from qx.adopt.modules.example import UnsuitableModule

# While they train, these update their running statistics, on which no result then depends.
_USES_OWN_STATISTICS = {
    torch.nn.functional.batch_norm: "training",
    torch.nn.functional.instance_norm: "use_input_stats",
}
STATISTICS = ("running_mean", "running_var")


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor between two calls."""

    tensor: torch.Tensor


@dataclass(frozen=True)
class RecordedCall:
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any
    """As in `args` and `kwargs`, each tensor is a `Value`."""
    written: list[Value]
    """The arguments that it changes in place."""

    @property
    def reads(self) -> list[Value]:
        return values_in((self.args, self.kwargs))


def values_in(tree: Any) -> list[Value]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Value)]


class CallRecorder(TorchFunctionMode):
    def __init__(self, arguments: Iterable[Value], shapes: ShapeEnv) -> None:
        self.steps: list[RecordedCall] = []
        self.torch_guards: set[int] = set()
        """Which of the shapes' guards torch's own functions made. The others are branches of the module's code."""
        self._latest, self._shapes = {id(value.tensor): value for value in arguments}, shapes

    def value_of(self, tensor: torch.Tensor) -> Value:
        if id(tensor) not in self._latest:
            raise UnsuitableModule(
                "it uses a tensor that is neither an input, a parameter nor a buffer. Register that one as a buffer."
            )
        return self._latest[id(tensor)]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        args, kwargs = _without_statistics(func, args, dict(kwargs or {}))
        known = pytree.tree_map_only(torch.Tensor, self.value_of, (tuple(args), kwargs))
        versions, guards = {value: value.tensor._version for value in values_in(known)}, len(self._shapes.guards)
        result = func(*args, **kwargs)
        self.torch_guards.update(range(guards, len(self._shapes.guards)))
        written = [value for value, version in versions.items() if value.tensor._version != version]
        is_several = isinstance(result, tuple | list)
        made = pytree.tree_map_only(torch.Tensor, Value, list(result) if is_several else result)
        if values_in(made) or written:
            self.steps.append(RecordedCall(func, known[0], known[1], made, written))
            self._latest.update({id(value.tensor): value for value in values_in(made)})
        return result


def _without_statistics(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    if function not in _USES_OWN_STATISTICS:
        return args, kwargs
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    if given.arguments[_USES_OWN_STATISTICS[function]]:
        given.arguments.update(dict.fromkeys(STATISTICS))
    first, *rest = given.arguments.items()
    return [first[1]], dict(rest)


def needed_steps(
    steps: Sequence[RecordedCall], outputs: Sequence[Value], state: Mapping[Value, str]
) -> list[RecordedCall]:
    """Those that the outputs may depend on. A counter that the module only adds to is left out."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if wanted.intersection(values_in(step.result)) or any(value not in state for value in step.written):
            wanted.update(step.reads)
            kept.append(step)
    read = {id(value.tensor) for value in wanted}
    for value, name in state.items():
        if value.tensor._version and id(value.tensor) in read:
            raise UnsuitableModule(
                f"it changes its own {name} in each call. Pass that in as an input, and return the new one."
            )
    return kept[::-1]
