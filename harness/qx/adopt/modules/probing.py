# SPDX-License-Identifier: MIT
"""Runs the module and its written reference on small real data, to learn what tracing cannot tell."""

import inspect
import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from qx.adopt.modules.example import Example, UnsuitableModule, is_state
from qx.adopt.modules.printing import reference_text
from qx.adopt.modules.recording import STATISTICS, Value
from qx.adopt.modules.sizes import Budget, Shape, Sizes
from qx.adopt.modules.tracing import Trace
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.formula import evaluate

POSITIVE = (0.05, 1.0)
# Inputs that differ this much in scale and mean must move the output by more than the gates let pass.
OTHER_INPUTS = ((1, 0), (0.1, 0), (4, 1))
LEAST_CHANGE, ROUNDING_FACTOR = DTYPES["f32"].loosest_tolerance, 100
Data = dict[str, Any]


class Disagrees(Exception):
    """The trace does not stand for the module at some shape."""


class Probe:
    def __init__(self, trace: Trace, examples: Sequence[Example], timed: Shape) -> None:
        self._trace, self._examples = trace, examples
        self.ranges: dict[str, tuple[float, float]] = {}
        self.indices: dict[str, tuple[int, str]] = {}
        for name, value in trace.inputs.items():
            self._choose_range(name, value, timed)
        self.reference = reference_text(trace, self.indices)
        self._functions: dict[str, Any] = {}
        exec(compile(self.reference, "reference.py", "exec"), self._functions)

    def check_module(self, shape: Shape) -> None:
        """Also narrows the inputs that must be positive, such as a variance."""
        self._find_positive(shape)
        data = self._draw(shape)
        first = self._module(self._examples[0], data, shape)
        if not _are_close(first, self._module(self._examples[0], data, shape)):
            parts = self._examples[0].module.modules()
            drops = any(part.training and "Dropout" in type(part).__name__ for part in parts)
            remedy = "Call `self.eval()` to turn its dropout off" if drops else "Pass its random numbers in as an input"
            raise UnsuitableModule(f"it is random: two calls with the same input give different results. {remedy}.")
        for example in self._examples:
            if not self._agrees(shape, example):
                raise Disagrees("its traced calls give another result than the module does")
        self._require_dependence(shape, data)

    def narrow(self, sizes: Sizes, budget: Budget) -> None:
        """Leaves `sizes` with the shapes at which the reference stands for the module."""
        least = sizes.least
        raised = (sizes.above_least(steps) for steps in (0, 1, 2, 4, 8))
        found = next((shape for shape in raised if sizes.allows(shape) and self._agrees(shape)), None)
        if found is None:
            raise Disagrees("it fails at small sizes")
        for name in least:
            if found != (lower := found | {name: least[name]}) and sizes.allows(lower) and self._agrees(lower):
                found = lower
        sizes.least = found
        for shape in sizes.to_probe(budget):
            if not self._agrees(shape) and not sizes.exclude(shape):
                raise Disagrees(f"it fails at {shape}")

    def _choose_range(self, name: str, value: Value, timed: Shape) -> None:
        source = self._trace.sources[name]
        given = [example.values[source] for example in self._examples]
        if name in self._trace.scalars:
            ends = [each * factor for each in given for factor in (0.5, 2)]
            self.ranges[name] = (min(ends), max(ends))
        elif value.tensor.is_floating_point():
            sizes = self._sizes(value, timed)
            if is_state(source) and sum(size > 1 for size in sizes) > 1:
                # As torch initializes weights: a sum over them stays near 1, and saturates no activation.
                bound = float(f"{math.sqrt(3 / math.prod(sizes[1:])):.2g}")
                self.ranges[name] = (-bound, bound)
        elif value.tensor.dtype != torch.bool:
            bounds = [_bounds(example, tensor) for example, tensor in zip(self._examples, given, strict=True)]
            low, end = min(0, *(low for low, _ in bounds)), max(2, *(end for _, end in bounds))
            # It may index any axis that is long enough, and must stay inside when that axis gets shorter.
            dims = self._trace.dims
            limits = [dim for dim in dims if dims[dim] == end] or [*(dim for dim in dims if dims[dim] > end), str(end)]
            if limits == [str(end)]:
                self.ranges[name] = (low, end - 1)
            else:
                self.indices[name] = (low, f"min({', '.join(limits)})" if limits[1:] else limits[0])

    def _find_positive(self, shape: Shape) -> None:
        if self._is_defined(shape):
            return
        trace, signed = self._trace, self.ranges
        floats = [key for key, each in trace.inputs.items() if each.tensor.is_floating_point()]
        self.ranges = signed | {name: POSITIVE for name in floats if name not in trace.scalars}
        if not self._is_defined(shape):
            self.ranges = signed
            return
        for name in floats:
            narrow = self.ranges
            self.ranges = {key: value for key, value in narrow.items() if key != name}
            self.ranges |= {name: signed[name]} if name in signed else {}
            if not self._is_defined(shape):
                self.ranges = narrow

    def _is_defined(self, shape: Shape) -> bool:
        try:
            results = (self._reference("parity", self._draw(shape, seed), shape) for seed in range(2))
            return not any(output.isnan().any() for outputs in results for output in outputs)
        except (RuntimeError, ValueError):  # a loss may check that its input is a probability
            return False

    def _require_dependence(self, shape: Shape, data: Data) -> None:
        exact = self._reference("oracle", data, shape, torch.float64)
        if any(output.isnan().all() for output in exact):
            raise UnsuitableModule("its output is NaN, for signed and for positive inputs alike. Correct the module.")
        if all(any(_are_close([output], [given]) for given in data.values()) for output in exact):
            raise UnsuitableModule("it returns its input as it is, which leaves a kernel nothing to do.")
        rounded = self._reference("oracle", data, shape, torch.float32)
        needed = [
            max(LEAST_CHANGE * _distance(output, 0 * output), ROUNDING_FACTOR * _distance(output, other))
            if output.is_floating_point()
            else 0
            for output, other in zip(exact, rounded, strict=True)
        ]
        for seed, (scale, mean) in enumerate(OTHER_INPUTS, start=1):
            inputs = {
                name: value if name in self.ranges or not value.is_floating_point() else value * scale + mean
                for name, value in self._draw(shape, seed).items()
                if not is_state(self._trace.sources[name])
            }
            others = self._reference("oracle", data | inputs, shape, torch.float64)
            if any(_distance(one, other) > least for one, other, least in zip(exact, others, needed, strict=True)):
                return
        raise UnsuitableModule(
            f"its output hardly depends on its input: other inputs move it by under {LEAST_CHANGE:.1%}, or by little "
            "more than rounding does. A kernel that ignored the input would pass. Leave out the step that loses it."
        )

    def _agrees(self, shape: Shape, example: Example | None = None) -> bool:
        try:
            data = self._draw(shape)
            expected = self._module(example or self._examples[0], data, shape)
            results = self._reference("parity", data, shape)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ArithmeticError):
            return False
        declared = [self._sizes(value, shape) or [1] for value in self._trace.outputs.values()]
        is_number = example is not None or not any(result.isnan().any() for result in results)
        return is_number and [list(each.shape) for each in results] == declared and _are_close(expected, results)

    def _draw(self, shape: Shape, seed: int = 0) -> Data:
        generator, data = torch.Generator().manual_seed(seed), {}
        for name, value in self._trace.inputs.items():
            sizes, dtype = self._sizes(value, shape) or [1], value.tensor.dtype
            if not dtype.is_floating_point:
                low, high = self.ranges.get(name, (0, 1))
                least, end = self.indices.get(name, (low, str(high + 1)))
                drawn = torch.randint(int(least), int(evaluate(end, shape)), sizes, generator=generator, device="cpu")
            elif name in self.ranges:
                drawn = torch.empty(sizes, device="cpu").uniform_(*self.ranges[name], generator=generator)
            else:
                drawn = torch.randn(sizes, generator=generator, device="cpu")
            data[name] = drawn.item() if name in self._trace.scalars else drawn.to(dtype)
        return data

    def _module(self, example: Example, data: Data, shape: Shape) -> list[torch.Tensor]:
        trace, values = self._trace, {}
        names = {source: name for name, source in trace.sources.items()}
        for source, value in trace.offered.items():
            if source in names:
                given = data[names[source]]
                values[source] = given.clone().view(self._sizes(value, shape)) if torch.is_tensor(given) else given
            elif str(source).endswith(STATISTICS):
                values[source] = None
            elif torch.is_tensor(example.values[source]):
                values[source] = torch.zeros((), dtype=value.tensor.dtype).expand(self._sizes(value, shape))
        with warnings.catch_warnings(action="ignore"):
            return [output.reshape(output.shape or 1) for output in example.call(values)]

    def _reference(self, name: str, data: Data, shape: Shape, dtype: torch.dtype | None = None) -> list[torch.Tensor]:
        offered = {
            key: value.to(dtype if value.is_floating_point() else None, copy=True) if torch.is_tensor(value) else value
            for key, value in data.items()
        }
        offered |= {**shape, "dtype": dtype}
        function = self._functions[name]
        with warnings.catch_warnings(action="ignore"):
            result = function(**{key: offered[key] for key in inspect.signature(function).parameters})
        return list(result) if isinstance(result, tuple) else [result]

    def _sizes(self, value: Value, shape: Shape) -> list[int]:
        return [int(evaluate(size, shape)) for size in self._trace.shape_of(value)]


def _bounds(example: Example, tensor: torch.Tensor) -> tuple[int, int]:
    return example.bounds.get(tensor, (0, 2)) if tensor.is_meta else (int(tensor.min()), int(tensor.max()) + 1)


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    return float((one.double() - other.double()).nan_to_num(0, 0, 0).norm())


def _are_close(ones: Sequence[torch.Tensor], others: Sequence[Any]) -> bool:
    """As close as two runs of the same calls are, whose threads may sum in another order."""
    return len(ones) == len(others) and all(
        torch.is_tensor(other)
        and one.shape == other.shape
        and torch.equal(one.isfinite(), other.isfinite())
        and _distance(one, other) <= 1e-5 * _distance(one, torch.zeros_like(one))
        for one, other in zip(ones, others, strict=True)
    )
