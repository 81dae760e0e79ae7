# SPDX-License-Identifier: MIT
"""Random inputs for one case. Values are generated and then encoded, since random bytes are mostly NaN."""

import math
import random
from dataclasses import dataclass, replace
from typing import Literal

import torch

from qx.contract.dtypes import DTYPES
from qx.contract.kernel import Argument, Case
from qx.judge.gates.reference import Reference, Tensors

Flavour = Literal["signed", "tiny", "large", "negative", "outliers"]
Style = Literal[Flavour, "mixed", "by_row"]
FLAVOURS: tuple[Flavour, ...] = ("signed", "tiny", "large", "negative", "outliers")


@dataclass(frozen=True)
class Problem:
    case: Case
    inputs: Tensors
    scalars: dict[str, float]
    style: Style

    def rotated(self, amounts: dict[str, int]) -> "Problem":
        """What the worker holds after rotating each input by so many elements."""
        inputs = {
            name: data.flatten().roll(-amounts.get(name, 0)).view(data.shape) for name, data in self.inputs.items()
        }
        return replace(self, inputs=inputs)


def draw_problem(reference: Reference, case: Case, style: Style, rng: random.Random, damping: float = 1) -> Problem:
    """`mixed` gives each input its own flavour, so that each term dominates in some case.

    `by_row` gives each row of the first input its own, which stresses a large shape in one call.
    `damping` shrinks the extremes, for results that would overflow the output's type.
    """
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    contract = reference.contract
    scalars = {name: _scalar(contract.arguments[name], case, style, rng) for name in contract.named("scalar")}
    inputs = reference.made_inputs(case, generator, scalars)
    drawn = [name for name in contract.named("in", "in-out") if name not in inputs]
    for name in drawn:
        argument = contract.arguments[name]
        dtype = DTYPES[argument.element(case.dtype)].torch
        if argument.range or not dtype.is_floating_point:
            inputs[name] = _uniform(argument, case, dtype, generator)
            continue
        values = torch.randn(argument.sizes(case), generator=generator)
        if style == "mixed":
            _season(values, rng.choice(FLAVOURS), damping, generator)
        elif name == drawn[0] and style == "by_row":
            rows = values.view(-1, values.shape[-1])
            for offset, flavour in enumerate(rng.sample(FLAVOURS, len(FLAVOURS))):
                _season(rows[offset :: len(FLAVOURS)], flavour, damping, generator)
        elif style != "by_row" and (name == drawn[0] or style == "tiny"):
            _season(values, style, damping, generator)
        inputs[name] = values.to(dtype)
    return Problem(case, inputs, scalars, style)


def draw_rotations(reference: Reference, problem: Problem, rng: random.Random) -> dict[str, int]:
    """Data with structure turns by whole rows, which keeps it valid."""
    steps = {
        name: math.prod(data.shape[1:]) if reference.contract.arguments[name].made else 1
        for name, data in problem.inputs.items()
    }
    return {name: step * rng.randrange(problem.inputs[name].numel() // step) for name, step in steps.items()}


def nudge(reference: Reference, problem: Problem, rng: random.Random) -> Problem:
    """One random element moved to the far end of its tensor's values. Data with structure is left as it is."""
    names = [name for name in problem.inputs if not reference.contract.arguments[name].made]
    if not names:
        return problem
    [name] = rng.choices(names, [problem.inputs[name].numel() for name in names])
    data = problem.inputs[name].clone(memory_format=torch.contiguous_format)
    index, (low, high) = rng.randrange(data.numel()), map(float, data.aminmax())
    data.view(-1)[index] = high if data.view(-1)[index] < (low + high) / 2 else low
    return replace(problem, inputs=problem.inputs | {name: data})


def _season(values: torch.Tensor, flavour: Flavour, damping: float, generator: torch.Generator) -> None:
    match flavour:
        case "tiny":  # an epsilon now matters
            values.mul_(2e-3)
        case "large":  # exp overflows f32, and a square overflows f16
            values.mul_(150 * damping)
        case "negative":  # exp underflows, unless the true maximum is subtracted
            values.abs_().add_(2).mul_(-60 * damping)
        case "outliers":
            values.mul_(torch.where(torch.rand(values.shape, generator=generator) < 0.004, 80 * damping, 1))


def _uniform(argument: Argument, case: Case, dtype: torch.dtype, generator: torch.Generator) -> torch.Tensor:
    sizes = argument.sizes(case)
    if dtype.is_floating_point and argument.range:
        return torch.empty(sizes).uniform_(*argument.range, generator=generator).to(dtype)
    low, high = argument.range or (max(torch.iinfo(dtype).min, -(2**20)), min(torch.iinfo(dtype).max, 2**20))
    return torch.randint(int(low), int(high) + 1, sizes, generator=generator, dtype=dtype)


def _scalar(argument: Argument, case: Case, style: Style, rng: random.Random) -> float:
    element = DTYPES[argument.element(case.dtype)]
    low, high = argument.range or (0, 1)
    value = rng.randint(round(low), round(high)) if element.is_integer else rng.uniform(low, high)
    if argument.special and style == "mixed" and rng.random() < 0.5:
        value = rng.choice(argument.special)
    # Rounded here, so that the oracle gets the very value that the kernel does.
    return round(value) if element.is_integer else torch.tensor(value, dtype=element.torch).item()
