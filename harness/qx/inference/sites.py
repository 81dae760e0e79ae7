# SPDX-License-Identifier: MIT
"""Watching a model run: which modules it calls with which shapes, and how long those calls take."""

import functools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from qx.inference.model_file import Forward, ModelFile
from qx.inference.modules import DTYPE_NAMES, kind_of, sharing_weights, state_of, without_children

Inputs = tuple[tuple[torch.dtype, tuple[int, ...]], ...]
Place = tuple[str, Inputs]
"""A module's path, and the types of the tensors that it is called with."""
TIMED_RUNS = 5


@dataclass(eq=False)
class Site:
    """Like modules that are called with like inputs; or with `then`, what they do before those last children."""

    module: nn.Module
    """A copy of the first, in which the children in `then` do nothing."""
    then: tuple[str, ...]
    inputs: Inputs
    args: tuple[torch.Tensor, ...]
    result: tuple[torch.dtype, tuple[int, ...]] | None
    obstacle: str | None
    """Why no kernel can take its place."""
    calls: Counter[str] = field(default_factory=Counter)
    """By path."""
    later: set[Place] = field(default_factory=set)
    """The calls of the children in `then`."""

    @property
    def places(self) -> list[Place]:
        return [(path, self.inputs) for path in self.calls]

    @property
    def name(self) -> str:
        return type(self.module).__name__ + (f" before {self.then[0]}" if self.then else "")

    @property
    def label(self) -> str:
        weights = [tensor.shape for tensor in state_of(self.module).values()]
        shapes = ", ".join(str(list(shape)) for _, shape in self.inputs)
        return f"{self.name} {shapes}" + (f" with {list(weights[0])}" if 0 < len(weights) <= 4 else "")


@dataclass
class _Call:
    place: Place
    args: tuple[Any, ...]
    args_version: list[int]
    result: Any = None
    result_version: list[int] = field(default_factory=list)
    """A tensor's version counts the writes to it."""
    children: list["_Call"] = field(default_factory=list)


def inputs_of(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Inputs:
    given = (*args, *kwargs.values())
    return tuple((each.dtype, tuple(each.shape)) for each in given if isinstance(each, torch.Tensor))


def watched(model: nn.Module, paths: Iterable[str], watch: Callable[..., Any]) -> None:
    """Sends the calls of these modules through `watch(path, forward, args, kwargs)`."""

    def through(path: str, forward: Forward) -> Forward:
        # `generate` reads the signature of a model's forward.
        return functools.wraps(forward, updated=())(lambda *args, **kwargs: watch(path, forward, args, kwargs))

    for path in paths:
        module = model.get_submodule(path)
        module.forward = through(path, module.forward)


def find_sites(file: ModelFile) -> list[Site]:
    sites: dict[object, Site] = {}
    stack = [_Call(("", ()), (), [])]
    kind = functools.cache(lambda path: kind_of(file.model.get_submodule(path)))
    state = functools.cache(lambda path: list(state_of(file.model.get_submodule(path)).values()))

    def watch(path: str, forward: Forward, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = _Call((path, inputs_of(args, kwargs)), args, _versions(args))
        given = [*pytree.tree_leaves(args), *state(path)]
        stack[-1].children.append(call)
        stack.append(call)
        before = _versions(given)
        try:
            call.result = forward(*args, **kwargs)
        finally:
            stack.pop()
        call.result_version = _versions([call.result])
        obstacle = _obstacle(call, kwargs, _versions(given) != before)
        for later in [[]] if obstacle else _endings(call):
            then = tuple(child.place[0].rpartition(".")[2] for child in later)
            result = later[0].args[0] if later else call.result
            module = file.model.get_submodule(path)
            if (key := (type(module) if obstacle else kind(path), then, call.place[1], obstacle)) not in sites:
                module = without_children(module, then)
                example = () if obstacle else tuple(each.clone() for each in args)
                gives = None if obstacle else (result.dtype, tuple(result.shape))
                sites[key] = Site(module, then, call.place[1], example, gives, obstacle)
            sites[key].calls[path] += 1
            sites[key].later.update(child.place for child in later)
        call.children.clear()
        return call.result

    twin = sharing_weights(file.model)
    watched(twin, _paths(twin), watch)
    file.outputs(twin)
    return list(sites.values())


@dataclass(frozen=True)
class Times:
    """Of one run, in nanoseconds."""

    total: Counter[Place]
    own: Counter[Place]
    """Without the watched modules inside."""


class Stopwatch:
    """Times the calls of some of a model's modules, or of all. It changes the model."""

    def __init__(self, file: ModelFile, model: nn.Module, paths: Iterable[str] | None = None) -> None:
        self._file, self._model = file, model
        self._times, self._inner = Times(Counter(), Counter()), [0]
        watched(model, _paths(model) if paths is None else paths, self._watch)

    def run(self) -> Times:
        self._times = Times(Counter(), Counter())
        self._file.time_ns(self._model)
        return self._times

    def _watch(self, path: str, forward: Forward, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._inner.append(0)
        started = self._file.now_ns()
        result = forward(*args, **kwargs)
        elapsed, place = self._file.now_ns() - started, (path, inputs_of(args, kwargs))
        self._times.total[place] += elapsed
        self._times.own[place] += elapsed - self._inner.pop()
        self._inner[-1] += self._file.now_ns() - started
        return result


def median_us(runs: Iterable[Counter[Place]], places: Iterable[Place]) -> float:
    wanted = list(places)
    return statistics.median(sum(run[place] for place in wanted) for run in runs) / 1e3


def _paths(model: nn.Module) -> list[str]:
    return [path for path, module in model.named_modules() if not isinstance(module, torch.jit.ScriptModule)]


def _versions(values: Iterable[Any]) -> list[int]:
    return [each._version for each in values if isinstance(each, torch.Tensor) and not each.is_inference()]


def _is_plain(value: object) -> bool:
    is_tensor = isinstance(value, torch.Tensor) and value.layout == torch.strided and value.dtype in DTYPE_NAMES
    return is_tensor and bool(value.numel())  # type: ignore[attr-defined]


def _obstacle(call: _Call, kwargs: Mapping[str, Any], has_written: bool) -> str | None:
    if kwargs or not call.args or not all(map(_is_plain, call.args)):
        return "it takes more than positional tensors"
    if not _is_plain(call.result):
        return "its result is not one tensor"
    if has_written:
        return "it writes to its input or its state"
    if any(call.result.untyped_storage().data_ptr() == each.untyped_storage().data_ptr() for each in call.args):
        return "it returns its input"
    if len(call.children) == 1 and _gives(child := call.children[0], call.result, call.result_version):
        return "it only calls its child" if [*map(id, child.args)] == [*map(id, call.args)] else None
    return None


def _gives(call: _Call, tensor: object, version: list[int]) -> bool:
    return call.result is tensor and call.result_version == version


def _endings(call: _Call) -> Iterator[list[_Call]]:
    """No children, and then each longer chain of last children that only hand one tensor on to the module's result."""
    yield []
    wanted, version = call.result, call.result_version
    paths = Counter(child.place[0] for child in call.children)
    for start in range(len(call.children) - 1, 0, -1):
        child, previous = call.children[start], call.children[start - 1]
        is_direct = child.place[0].rpartition(".")[0] == call.place[0] and paths[child.place[0]] == 1
        if not (is_direct and _gives(child, wanted, version) and len(child.args) == 1 and _is_plain(child.args[0])):
            return
        # Leaving out a child that does nothing, or all but one, gives no new site.
        is_idle = _gives(child, child.args[0], child.args_version)
        wanted, version = child.args[0], child.args_version
        if not is_idle and not (start == 1 and _gives(previous, wanted, version)):
            yield call.children[start:]
