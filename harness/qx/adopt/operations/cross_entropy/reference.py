# SPDX-License-Identifier: MIT
"""Cross-entropy: the definition, and torch's own operation."""

import torch


def make_inputs(generator, rows, classes):
    return {"target": torch.randint(0, classes, (rows,), generator=generator)}


def oracle(logits, target):
    shifted = logits - logits.amax(-1, keepdim=True)
    return shifted.exp().sum(-1).log() - shifted.gather(-1, target.long().unsqueeze(-1)).squeeze(-1)


def parity(logits, target):
    return torch.nn.functional.cross_entropy(logits.float(), target.long(), reduction="none")
