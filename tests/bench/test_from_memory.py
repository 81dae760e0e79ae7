# SPDX-License-Identifier: MIT
"""An input that a contract marks `from_memory` is timed cold."""

import random

import pytest
import torch

from qx.base.errors import BadInput
from qx.bench.torch_sides import EAGER, make_side
from qx.contract.devices.device import Roofline
from qx.contract.kernels.kernel import Case
from qx.contract.workspace import Workspace
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.problems import draw_problem
from qx.judge.timing.torch_calls import HostClock
from sample_records import timed
from support import PROJECT

LIBRARY = Workspace.find(PROJECT)
CASE = Case(dtype="f32", shape={"m": 1, "n": 4, "k": 8})


def test_torch_gets_another_copy_of_a_weight_at_each_call():
    reference, calls = Reference(LIBRARY.kernel("linear"), torch.device("cpu")), []
    problem = draw_problem(reference, CASE, "signed", random.Random(1))
    reference.module.parity = lambda x, weight: calls.append((x, weight))
    side = make_side(HostClock(), reference, EAGER, problem, problem.inputs)
    calls.clear()
    for _ in range(100):
        side.call()
    assert [len({tensor.data_ptr() for tensor in each}) for each in zip(*calls, strict=True)] == [1, 100]
    assert all(torch.equal(weight, problem.inputs["weight"]) for _, weight in calls)


def test_the_roofline_of_a_weight_is_that_of_memory():
    assert LIBRARY.kernel("linear").contract.bytes_from_memory(CASE) == 4 * 8 * 4
    roofline = Roofline(bandwidth_gbps=10, gflops=1e6, launch_us=1, bandwidth_by_bytes=[(1 << 20, 100)])
    warm = timed(50).replace(bytes_moved=1e6, flops=1)
    assert (warm.floor_us(roofline), warm.replace(bytes_from_memory=8e5).floor_us(roofline)) == (10, 80)


def test_only_an_input_can_come_from_memory():
    path = "kernels/linear/kernel.yaml"
    patch = LIBRARY.patch_to({path: LIBRARY.read(path).replace("role: out,", "role: out, from_memory: true,")})
    with pytest.raises(BadInput, match=r"kernel\.yaml:\d+: .*only an `in` tensor can be `from_memory`"):
        LIBRARY.patched(patch).kernel("linear")
