# SPDX-License-Identifier: MIT
import math

import torch

from qx.contract.kernel import Case
from qx.contract.workspace import Workspace
from qx.judge.answers import Answer
from qx.judge.problems import Problem
from qx.judge.reference import Reference
from support import PROJECT


def test_a_row_that_the_oracle_rounds_to_zero_allows_the_true_tail_and_no_more():
    x = torch.stack([torch.linspace(-2, 2, 64), torch.full([64], -9.0)])
    reference = Reference(Workspace.find(PROJECT).kernel("gelu"), torch.device("cpu"))
    answer = Answer(reference, Problem(Case(dtype="f32", shape={"rows": 2, "dim": 64}), {"x": x}, {}, "negative"))
    true = (x.double() * torch.erfc(-x.double() / math.sqrt(2)) / 2).float()
    assert true[1].all() and not answer.exact["out"][1].any()

    assert answer.against_oracle({"out": true}).passes and answer.against_torch({"out": true}).passes
    true[1, 5] = 1e-9
    assert not answer.against_oracle({"out": true}).passes
