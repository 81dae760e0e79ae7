# SPDX-License-Identifier: MIT
"""Random inputs for one case, and the ways to vary them. What `make_inputs` supplies is only ever made again."""

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import torch

from qx.contract.kernels.kernel import Case
from qx.judge.gates.cases.values import FLAVOURS, Style, draw_scalars, draw_tensor
from qx.judge.gates.expected.reference import Reference, Scalars, Tensors

# With so many versions of the made inputs, a result kept from the last call is mostly of no use.
VERSIONS = 3


@dataclass(frozen=True)
class Rotations:
    """How one call's inputs differ from a problem's."""

    elements: Mapping[str, int]
    """By which each drawn input is rotated."""
    version: int = 0
    """Of the made inputs."""


UNROTATED = Rotations({})


@dataclass(frozen=True)
class Problem:
    case: Case
    inputs: Tensors
    scalars: dict[str, float]
    style: Style
    remade: tuple[Tensors, ...] = ()
    """Further versions of the made inputs."""

    def rotated(self, rotations: Rotations) -> "Problem":
        """What the worker holds in a call with `rotations`."""
        inputs = self.inputs | (self.remade[rotations.version - 1] if rotations.version else {})
        for name, amount in rotations.elements.items():
            inputs[name] = _elements(inputs[name]).roll(-amount, 0).view(inputs[name].dtype).view(inputs[name].shape)
        return replace(self, inputs=inputs)


def draw_problem(
    reference: Reference,
    case: Case,
    style: Style,
    rng: random.Random,
    step: int = 0,
    targets: Collection[str] = (),
    scalars: Scalars | None = None,
) -> Problem:
    """`style` is for `targets`, by default the first input without a range, and the others are signed.

    `mixed` gives each input its own flavour, so that each term dominates in some case. `scalars` are not drawn.
    """
    contract = reference.contract
    scalars = {**draw_scalars(contract, case.dtype, rng, special=style == "mixed"), **(scalars or {})}
    inputs = _make(reference, case, scalars, rng)
    drawn = [name for name in contract.named("in", "in-out") if name not in inputs]
    free = [name for name in drawn if contract.is_free(name, case.dtype)]
    targets = targets or (free if style in ("tiny", "mixed") else (free or drawn)[:1])
    for name in drawn:
        own = "signed" if name not in targets else rng.choice(FLAVOURS) if style == "mixed" else style
        inputs[name] = draw_tensor(contract.arguments[name], case, own, step, rng)
    return Problem(case, inputs, scalars, style)


def with_versions(reference: Reference, problem: Problem, rng: random.Random) -> Problem:
    versions = (_make(reference, problem.case, problem.scalars, rng) for _ in range(VERSIONS - 1))
    return replace(problem, remade=tuple(filter(None, versions)))


def draw_rotations(reference: Reference, problem: Problem, rng: random.Random) -> Rotations:
    elements = {name: rng.randrange(problem.inputs[name].numel()) for name in _drawn(reference, problem)}
    return Rotations(elements, rng.randrange(1 + len(problem.remade)))


def nudge(reference: Reference, problem: Problem, rng: random.Random) -> Problem | None:
    """One random element moved to the far end of its tensor's values."""
    if not (names := _drawn(reference, problem)):
        return None
    [name] = rng.choices(names, [problem.inputs[name].numel() for name in names])
    data = problem.inputs[name].clone(memory_format=torch.contiguous_format)
    index = rng.randrange(data.numel())
    sample = [index, *(rng.randrange(data.numel()) for _ in range(256))]
    values = _elements(data)[sample].view(data.dtype).double()
    _elements(data)[index] = _elements(data)[sample[int((values - values[0]).abs().argmax())]].clone()
    return replace(problem, inputs=problem.inputs | {name: data})


def _make(reference: Reference, case: Case, scalars: Scalars, rng: random.Random) -> Tensors:
    return reference.made_inputs(case, torch.Generator().manual_seed(rng.getrandbits(63)), scalars)


def _drawn(reference: Reference, problem: Problem) -> list[str]:
    return [name for name in problem.inputs if not reference.contract.arguments[name].made]


def _elements(tensor: torch.Tensor) -> torch.Tensor:
    """As plain integers: torch lacks most operations on fp8 and the wider unsigned types."""
    plain = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.flatten().view(plain[tensor.element_size()])
