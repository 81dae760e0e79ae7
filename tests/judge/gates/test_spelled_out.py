# SPDX-License-Identifier: MIT
import pytest
import torch
from torch.nn import functional

from qx.judge.gates.expected.honest import SequentialSums

FUSED = {
    "linear": lambda x, w: functional.linear(x, x[0], w),
    "logsumexp": lambda x, w: torch.logsumexp(x, dim=2),
    "softmax": lambda x, w: functional.softmax(x, dim=-1),
    "log_softmax": lambda x, w: x.log_softmax(2),
    "norm": lambda x, w: torch.norm(x, p=2, dim=2, keepdim=True),
    "whole_norm": lambda x, w: torch.norm(x, p="fro"),
    "layer_norm": lambda x, w: functional.layer_norm(x, x.shape[1:], x[0], x[1]),
    "group_norm": lambda x, w: functional.group_norm(x, 2, w, -w),
    "batch_norm": lambda x, w: functional.batch_norm(x, None, None, w, -w, training=True),
    "instance_norm": lambda x, w: functional.instance_norm(x, weight=w),
}


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_function_is_summed_term_by_term(name):
    generator = torch.Generator().manual_seed(0)
    x, w = torch.rand(8, 4, 4096, generator=generator), torch.rand(4, generator=generator)
    fused = FUSED[name](x, w)
    with SequentialSums(torch.float32):
        spelled = FUSED[name](x, w)
    torch.testing.assert_close(spelled, fused, rtol=1e-3, atol=1e-4)
    assert not torch.equal(spelled, fused)
