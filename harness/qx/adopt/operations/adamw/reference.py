# SPDX-License-Identifier: MIT
"""AdamW: the definition, and the steps of torch's optimizer."""

import torch


def oracle(p, g, m, v, lr, beta1, beta2, eps, decay, correction1, correction2):
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    return p - lr * (m / correction1 / (torch.sqrt(v / correction2) + eps) + decay * p), m, v


def parity(p, g, m, v, lr, beta1, beta2, eps, decay, correction1, correction2):
    g = g.float()
    m = torch.lerp(m.float(), g, 1 - beta1)
    v = torch.addcmul(v.float() * beta2, g, g, value=1 - beta2)
    stepped = torch.addcdiv(p.float() * (1 - lr * decay), m, (v / correction2).sqrt() + eps, value=-lr / correction1)
    return stepped.to(p.dtype), m.to(p.dtype), v.to(p.dtype)
