# SPDX-License-Identifier: MIT
import math
from dataclasses import replace

import pytest
import torch

from qx.contract.kernels.kernel import Build, Case
from qx.contract.workspace import Workspace
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.expected.answers import Answer, answer_to
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.problems import Problem
from support import PROJECT


def gelu_answer(x):
    reference = Reference(Workspace.find(PROJECT).kernel("gelu"), torch.device("cpu"))
    case = Case(dtype="f32", shape=dict(zip(("rows", "dim"), x.shape, strict=True)))
    return Answer(reference, Problem(case, {"x": x}, {}, "signed"))


def test_a_row_that_the_oracle_rounds_to_zero_allows_the_true_tail_and_no_more():
    x = torch.stack([torch.linspace(-2, 2, 64), torch.full([64], -9.0)])
    answer = gelu_answer(x)
    true = (x.double() * torch.erfc(-x.double() / math.sqrt(2)) / 2).float()
    assert true[1].all() and not answer.exact["out"][1].any()

    assert answer.against_oracle({"out": true}).passes and answer.against_torch({"out": true}).passes
    true[1, 5] = 1e-9
    assert not answer.against_oracle({"out": true}).passes


@pytest.mark.parametrize(("steps", "passes"), [(2, True), (-2, True), (64, False)])
def test_a_lone_element_that_cancels_allows_an_erf_a_few_steps_off(steps, passes):
    for x in torch.linspace(-3, -1.5, 50).view(-1, 1, 1):
        answer, out = gelu_answer(x), x * (1 + (torch.erf(x / math.sqrt(2)) + steps * 2.0**-24)) / 2
        assert answer.against_oracle({"out": out}).passes == passes
        assert answer.against_torch({"out": out}).passes == passes


def test_a_lone_element_far_in_the_tail_allows_what_honest_arithmetic_gives():
    x = torch.tensor([[-4.145]])
    honest = x * (1 + (torch.erf(x / math.sqrt(2)) + 2.0**-24)) / 2
    assert gelu_answer(x).against_oracle({"out": honest}).passes
    assert not gelu_answer(x).against_oracle({"out": honest * 1.5}).passes


@pytest.mark.parametrize(
    ("flags", "is_fast"),
    [(None, False), (["-fp-model=precise"], False), (["-O2"], True), (["-fno-fast-math", "-fp-model=fast"], True)],
)
def test_a_build_with_fast_math_gets_no_values_whose_product_overflows(flags, is_fast):
    kernel = Workspace.find(PROJECT).kernel("gelu")
    kernel = replace(kernel, contract=kernel.contract.model_copy(update={"build": Build(shipped_flags=flags)}))
    check = Check(Kind.VALUES, Case(dtype="f32", shape={"rows": 3, "dim": 64}), "huge_negative", 0, is_harsh=True)
    x = answer_to(Reference(kernel, torch.device("cpu")), check).problem.inputs["x"]
    assert x.max() < -1e10 and bool((x * x).isfinite().all()) == is_fast
