# SPDX-License-Identifier: MIT
"""Two softmax-weighted sums over disjoint keys, as one."""

import torch


def oracle(first, first_lse, second, second_lse):
    own, other = first_lse.exp().unsqueeze(-1), second_lse.exp().unsqueeze(-1)
    return (own * first + other * second) / (own + other), (own + other).log().squeeze(-1)


def parity(first, first_lse, second, second_lse):
    own, other = torch.stack([first_lse, second_lse]).softmax(0).unsqueeze(-1)
    return (own * first + other * second).to(first.dtype), torch.logaddexp(first_lse, second_lse)
