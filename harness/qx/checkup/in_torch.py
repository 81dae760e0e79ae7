# SPDX-License-Identifier: MIT
"""The checks that load native code into Python. Each runs in a process of its own, and raises where it fails."""

import random
from pathlib import Path

import torch

import qx.torch
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.workspace import Workspace
from qx.export.signature import Signature
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.problems import draw_problem


def compile_something(device: str) -> None:
    def function(values: torch.Tensor) -> torch.Tensor:
        return values.square().add(1).sum(-1)

    values = torch.rand(64, 256, device=device)
    torch.testing.assert_close(torch.compile(function)(values), function(values))


def call_operator(root: str, name: str, device_class: str, device: str) -> None:
    kernel = Workspace.find(Path(root)).kernel(name)
    reference, signature = Reference(kernel, torch.device(device)), Signature(kernel.contract)
    case = min(kernel.contract.priority_cases(device_class), key=kernel.contract.element_count)
    problem = draw_problem(reference, case, "signed", random.Random(0))
    inputs = {name: tensor.to(device, copy=True) for name, tensor in problem.inputs.items()}
    returned = getattr(qx.torch.load(root, [name]), name)(
        *(inputs[name] for name in signature.inputs),
        *(problem.scalars[name] for name in signature.scalars),
        *(case.shape[name] for name in signature.passed),
    )
    results = [returned] if isinstance(returned, torch.Tensor) else returned or []
    outputs = inputs | dict(zip(signature.outputs, results, strict=True))
    for output, expected in reference.parity(case, problem.inputs, problem.scalars).items():
        # The gates judge the arithmetic. This asks only whether torch's memory and queue reach the kernel.
        bound = (
            4 * DTYPES[case.dtype].loosest_tolerance * float(expected.abs().max())
            if expected.is_floating_point()
            else 0
        )
        torch.testing.assert_close(outputs[output].cpu(), expected.cpu(), rtol=0, atol=bound)
