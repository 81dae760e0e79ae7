# SPDX-License-Identifier: MIT
"""A call past 2^31 elements, where 32-bit offsets wrap.

No host holds an fp64 oracle of that size. So a small problem is stretched: zeros go between the two halves of each
tensor, and only the halves are compared. The oracle itself first shows that zeros there change nothing.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
import torch

from qx.contract.devices.device import Device
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case, Contract
from qx.device.sandbox import MEMORY_LIMIT_SHARE
from qx.judge.gates.cases.shapes import Room, ShapeFinder
from qx.judge.gates.expected.answers import Answer, fair_answer
from qx.judge.gates.expected.reference import Reference, ReferenceRaised

PAST_ELEMENTS = 1 << 31
# A win gets the check if a timed tensor has so many elements: its bytes or its sums of indices may be past 2^31.
TIMED_ELEMENTS = 1 << 30
KEPT_SIZE, GAP_STEP = 96, 64
# With AVX2, the CPU's driver cuts the offsets of scattered stores to 32 bits when it vectorizes a kernel.
UNVECTORIZED = {"CL_CONFIG_CPU_VECTORIZER_MODE": "1"}
_SMALL_ROOM = Room(1 << 22, 1 << 28)


@dataclass(frozen=True)
class Stretch:
    answer: Answer
    case: Case
    gaps: dict[str, int]
    """Elements, by tensor."""


def is_timed_large(contract: Contract) -> bool:
    """On any class of device."""
    cases = [case for shapes in (*contract.priority, *contract.guards) for case in contract.cases_at(shapes, 0)]
    return any(max(element_counts(contract, case).values()) >= TIMED_ELEMENTS for case in cases)


def element_counts(contract: Contract, case: Case) -> dict[str, int]:
    return {name: math.prod(argument.sizes(case)) for name, argument in contract.tensors.items()}


def find_stretch(reference: Reference, finder: ShapeFinder, timed: Case, device: Device) -> Stretch | str | None:
    """Or why there is none. None where the contract allows no such tensor."""
    contract, obstacle = finder.contract, None
    room = Room(1 << 62, 1 << (36 if device.traits.is_host else 44))
    for name, small, large in _pairs(finder, timed):
        gaps = _gaps(contract, small, large)
        if not room.holds(contract, large):
            obstacle = obstacle or "such a call has too much arithmetic for this device"
        elif lack := _lack_of_memory(contract, large, gaps, device):
            obstacle = lack
        elif answer := _answer_that_ignores_zeros(reference, finder, small, name):
            return Stretch(answer, large, gaps)
        else:
            obstacle = obstacle or "no dimension can grow by rows of zeros without changing the oracle's other results"
    return obstacle


def _pairs(finder: ShapeFinder, timed: Case) -> Iterator[tuple[str, Case, Case]]:
    """A dimension, a small case, and one in which that dimension puts a tensor's second half past 2^31 elements."""
    contract = finder.contract
    for others in (timed.shape, dict.fromkeys(finder.sizes, 64), dict.fromkeys(finder.sizes, 1)):
        for name in finder.sizes:
            step = GAP_STEP * contract.dims[name].multiple_of
            small = finder.find({name: KEPT_SIZE}, timed.shape | others, _SMALL_ROOM)
            if small and (growth := max(_gaps(contract, small, _grown(small, name, step)).values())) > 0:
                size = small.shape[name] + step * (PAST_ELEMENTS // growth + 1)
                if large := finder.exactly(small.shape | {name: size}, Room(1 << 62, 1 << 127)):
                    yield name, small, large


def _grown(case: Case, name: str, step: int) -> Case:
    return Case(dtype=case.dtype, shape=case.shape | {name: case.shape[name] + step})


def _gaps(contract: Contract, small: Case, large: Case) -> dict[str, int]:
    before = element_counts(contract, small)
    return {name: count - before[name] for name, count in element_counts(contract, large).items()}


def _lack_of_memory(contract: Contract, case: Case, gaps: dict[str, int], device: Device) -> str:
    sizes = {name: gap * DTYPES[contract.arguments[name].element(case.dtype)].itemsize for name, gap in gaps.items()}
    needed, free = sum(sizes.values()), 0.9 * device.global_memory_bytes
    if device.traits.is_host:  # zeros that are only read take no memory
        memory = psutil.virtual_memory()
        needed -= sum(sizes[name] for name in contract.named("in"))
        free = 0.9 * min(memory.available, memory.total * MEMORY_LIMIT_SHARE)
    elif max(sizes.values()) > device.max_allocation_bytes:
        needed, free = max(sizes.values()), device.max_allocation_bytes
    return f"it takes {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB can be had here" * (needed > free)


def _answer_that_ignores_zeros(reference: Reference, finder: ShapeFinder, small: Case, name: str) -> Answer | None:
    contract = reference.contract
    medium = _grown(small, name, GAP_STEP * contract.dims[name].multiple_of)
    gaps, counts = _gaps(contract, small, medium), element_counts(contract, small)
    stretched = [each for each, gap in gaps.items() if gap and contract.arguments[each].role != "scratch"]
    if min(gaps.values()) < 0 or any(contract.arguments[each].made or counts[each] % 2 for each in stretched):
        return None
    problem = fair_answer(reference, small, "signed", random.Random(finder.rng.getrandbits(63))).problem
    inputs = {}
    for key, data in problem.inputs.items():
        flat, half = data.flatten(), counts[key] // 2
        zeros = torch.zeros(gaps[key], dtype=data.dtype)
        inputs[key] = torch.cat([flat[:half], zeros, flat[half:]]).view(contract.arguments[key].sizes(medium))
    try:
        outputs = reference.oracle(medium, inputs, problem.scalars, torch.float64)
    except ReferenceRaised:
        return None
    halves = {
        key: torch.cat([data.flatten()[: counts[key] // 2], data.flatten()[counts[key] // 2 + gaps[key] :]]).view(
            contract.arguments[key].sizes(small)
        )
        for key, data in outputs.items()
    }
    answer = Answer(reference, problem, is_harsh=True)
    return answer if answer.against_oracle(halves).error < 1e-9 else None
