# SPDX-License-Identifier: MIT
"""A problem's buffers inside a worker: guarded by bands, poisoned before each call, inspected after it."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping

import numpy as np
import psutil
import torch

from qx.base.errors import BadInput
from qx.contract.devices.device import Device
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.workspace import Kernel
from qx.device.builds.builder import Entry
from qx.device.worker import Buffer, Sample, Worker
from qx.judge.gates.expected.reference import Reference, Tensors
from qx.judge.gates.problems import UNROTATED, Problem, Rotations

BAND_BYTES = 1 << 16
# For cases that vary the values and not the addresses.
NARROW_BAND_BYTES = 1 << 10
# NaN in every float type, so that a stray read spoils the result.
NAN_BYTE = 0xFF
# Around outputs a different byte, since a stray write may be of a NaN that was read from a band.
OUTPUT_BAND_BYTE = 0xA5
# Finite in every float type.
OTHER_POISON = 0x7B
# Each further version of a problem's made inputs has a slot of its own, so far from the first.
VERSION_SLOTS = 1 << 16
# The fp64 copies, the oracle's temporaries, and two workers' buffers.
HOST_BYTES_PER_ELEMENT = 48


class Misbehaved(Exception):
    """A call that completed did something that no correct kernel does."""


class Placement:
    def __init__(
        self,
        worker: Worker,
        reference: Reference,
        problem: Problem,
        misaligned: Collection[str] = (),
        *,
        band: int = BAND_BYTES,
        slot: int = 0,
        aliases: Mapping[str, str] = {},
    ) -> None:
        """`aliases` names, for some outputs, the input whose buffer the call gets for them."""
        self._worker, self._contract, self.problem = worker, reference.contract, problem
        self._misaligned, self._band, self._aliases = misaligned, band, aliases
        self._first_slot = self._slot = slot
        self._buffers = self._define(problem)
        self._defined = {slot}

    def call(self, entry: Entry, rotations: Rotations = UNROTATED, poison: int = NAN_BYTE, draw: int = 0) -> Sample:
        return self.submit(entry, rotations, poison, draw)()

    def submit(
        self, entry: Entry, rotations: Rotations = UNROTATED, poison: int = NAN_BYTE, draw: int = 0
    ) -> Callable[[], Sample]:
        self._slot = self._first_slot + VERSION_SLOTS * rotations.version
        if self._slot not in self._defined:
            self._define(self.problem.rotated(Rotations({}, rotations.version)))
            self._defined.add(self._slot)
        amounts = {
            index: rotations.elements[name] * self.problem.inputs[name].element_size()
            for index, name in enumerate(self._buffers)
            if name in rotations.elements
        }
        return self._worker.submit(self._slot, entry, amounts, poison, draw)

    def stretch(self, entry: Entry, case: Case, gaps: Mapping[str, int]) -> None:
        """A call at the larger `case`, with so many elements of zeros between the halves of each tensor."""
        tensors = self._contract.tensors
        sizes = [gaps[name] * DTYPES[each.element(case.dtype)].itemsize for name, each in tensors.items()]
        self._worker.call_stretched(self._slot, entry, self._dims(case), sizes)

    def outputs(self, given: Problem | None) -> Tensors:
        """The last call's outputs. With `given`, the inputs that it had, every other buffer is inspected too."""
        outputs, shared = {}, {name: output for output, name in self._aliases.items()}
        wanted = {
            name: index
            for index, (name, buffer) in enumerate(self._buffers.items())
            if name not in self._aliases and (buffer.is_output or name in shared or given)
        }
        for name, (content, late) in zip(wanted, self._worker.read_all(self._slot, [*wanted.values()]), strict=True):
            buffer = self._buffers[name]
            end = buffer.before + buffer.size
            data = np.frombuffer(content, np.uint8)[buffer.before : end]
            intact = content.count(buffer.band_byte, 0, buffer.before) + content.count(buffer.band_byte, end)
            if intact != buffer.before + buffer.after:
                raise Misbehaved(f"it writes outside the buffer `{name}`")
            if late:
                raise Misbehaved(f"`{name}` still changed after the queue had finished the call")
            if buffer.is_output or name in shared:
                output, case = shared.get(name, name), self.problem.case
                argument = self._contract.arguments[output]
                dtype, sizes = DTYPES[argument.element(case.dtype)].torch, argument.sizes(case)
                outputs[output] = (
                    torch.from_numpy(data).view(dtype).view(sizes) if data.size else torch.empty(sizes, dtype=dtype)
                )
            elif given and name in given.inputs and not np.array_equal(data, _bytes_of(given.inputs[name])):
                raise Misbehaved(f"it changes its input `{name}`")
        return outputs

    def _define(self, problem: Problem) -> dict[str, Buffer]:
        buffers, contract = {}, self._contract
        for name, argument in contract.tensors.items():
            itemsize = DTYPES[argument.element(problem.case.dtype)].itemsize
            size, is_shared = math.prod(argument.sizes(problem.case)) * itemsize, name in self._aliases.values()
            buffers[name] = Buffer(
                size=size,
                data=_bytes_of(problem.inputs[name]).data if name in problem.inputs and size else None,
                is_output=argument.role in ("out", "in-out"),
                before=self._band + (max(itemsize, contract.alignment) if name in self._misaligned else 0),
                after=self._band,
                band_byte=NAN_BYTE if argument.role == "in" and not is_shared else OUTPUT_BAND_BYTE,
                from_memory=argument.from_memory,
            )
        scalars = [float(problem.scalars[name]) for name in contract.named("scalar")]
        self._worker.define(self._slot, self._dims(problem.case), scalars, list(buffers.values()))
        for pair in self._aliases.items():
            self._worker.alias(self._slot, *map(list(buffers).index, pair))
        return buffers

    def _dims(self, case: Case) -> list[int]:
        """A double would round the wide scalars, so they travel as the dimensions do."""
        wide = [ctypes.c_int64(int(self.problem.scalars[name])).value for name in self._contract.wide_scalars]
        return [*(case.shape[name] for name in self._contract.dims), *wide]


def _bytes_of(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().contiguous().flatten().view(torch.uint8).numpy() if tensor.numel() else np.empty(0, np.uint8)


def same_bits(first: Tensors, second: Tensors) -> bool:
    return all(np.array_equal(_bytes_of(first[name]), _bytes_of(second[name])) for name in first)


def require_room(kernel: Kernel, case: Case, device: Device) -> None:
    """A shape that the machine cannot hold says nothing about any candidate."""
    sizes = [
        math.prod(argument.sizes(case)) * DTYPES[argument.element(case.dtype)].itemsize
        for argument in kernel.contract.tensors.values()
    ]
    needs = (
        ("one allocation", max(sizes) + 3 * BAND_BYTES, device.max_allocation_bytes),
        ("the device's memory", 4 * sum(sizes), device.global_memory_bytes),
        (
            "the host's memory",
            kernel.contract.element_count(case) * HOST_BYTES_PER_ELEMENT,
            psutil.virtual_memory().total,
        ),
    )
    for what, needed, limit in needs:
        if needed > limit:
            raise BadInput(
                f"{kernel.contract_path}: judging {case.label} takes {needed / 2**30:.1f} GiB of {what}, whose limit "
                f"here is {limit / 2**30:.1f} GiB. Shrink the shape, or keep it for larger devices with `classes`."
            )
