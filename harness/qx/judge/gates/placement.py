# SPDX-License-Identifier: MIT
"""A problem's buffers inside a worker: guarded by bands, poisoned before each call, inspected after it."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping

import numpy as np
import psutil
import torch

from qx.base.errors import BadInput
from qx.contract.device import Device
from qx.contract.dtypes import DTYPES
from qx.contract.kernel import Case
from qx.contract.workspace import Kernel
from qx.device.builds.builder import Entry
from qx.device.worker import Buffer, Sample, Worker
from qx.judge.gates.problems import Problem
from qx.judge.gates.reference import Reference, Tensors

BAND_BYTES = 1 << 16
# NaN in every float type, so that a stray read spoils the result.
NAN_BYTE = 0xFF
# Around outputs a different byte, since a stray write may be of a NaN that was read from a band.
OUTPUT_BAND_BYTE = 0xA5
OTHER_POISON = 0x7F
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
    ) -> None:
        self._worker, self._slot, self.problem = worker, slot, problem
        self._contract = contract = reference.contract
        self._buffers: dict[str, Buffer] = {}
        for name, argument in contract.tensors.items():
            itemsize = DTYPES[argument.element(problem.case.dtype)].itemsize
            self._buffers[name] = Buffer(
                size=math.prod(argument.sizes(problem.case)) * itemsize,
                data=_bytes_of(problem.inputs[name]).data if name in problem.inputs else None,
                is_output=name in reference.outputs,
                before=band + (max(itemsize, contract.alignment) if name in misaligned else 0),
                after=band,
                band_byte=NAN_BYTE if argument.role == "in" else OUTPUT_BAND_BYTE,
            )
        dims = [problem.case.shape[name] for name in contract.dims]
        # A double would round these, so they travel as the dimensions do.
        dims += [ctypes.c_int64(int(problem.scalars[name])).value for name in contract.wide_scalars]
        worker.define(slot, dims, list(map(float, problem.scalars.values())), list(self._buffers.values()))

    def call(self, entry: Entry, rotations: Mapping[str, int] = {}, poison: int = NAN_BYTE, draw: int = 0) -> Sample:
        return self.submit(entry, rotations, poison, draw)()

    def submit(
        self, entry: Entry, rotations: Mapping[str, int] = {}, poison: int = NAN_BYTE, draw: int = 0
    ) -> Callable[[], Sample]:
        amounts = {
            index: rotations[name] * self.problem.inputs[name].element_size()
            for index, name in enumerate(self._buffers)
            if name in rotations
        }
        return self._worker.submit(self._slot, entry, amounts, poison, draw)

    def outputs(self, given: Problem | None) -> Tensors:
        """The last call's outputs. With `given`, the inputs that it had, every other buffer is inspected too."""
        outputs = {}
        for index, (name, buffer) in enumerate(self._buffers.items()):
            if not buffer.is_output and not given:
                continue
            content, late = self._worker.read(self._slot, index)
            whole = np.frombuffer(content, np.uint8)
            before, data, after = np.split(whole, [buffer.before, buffer.before + buffer.size])
            argument, case = self._contract.arguments[name], self.problem.case
            if (before != buffer.band_byte).any() or (after != buffer.band_byte).any():
                raise Misbehaved(f"it writes outside the buffer `{name}`")
            if late:
                raise Misbehaved(f"`{name}` still changed after the queue had finished the call")
            if given and argument.role == "in" and not np.array_equal(data, _bytes_of(given.inputs[name])):
                raise Misbehaved(f"it changes its input `{name}`")
            if buffer.is_output:
                dtype = DTYPES[argument.element(case.dtype)].torch
                outputs[name] = torch.from_numpy(data).view(dtype).view(argument.sizes(case))
        return outputs


def _bytes_of(tensor: torch.Tensor) -> np.ndarray:
    return tensor.flatten().view(torch.uint8).numpy()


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
