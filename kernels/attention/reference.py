# SPDX-License-Identifier: MIT
"""Causal attention with grouped heads: the definition, and torch's own operation."""

import math

import torch


def visible(q_len, kv_len, device):
    return torch.ones(q_len, kv_len, dtype=torch.bool, device=device).tril(kv_len - q_len)


def oracle(query, key, value, q_len, kv_len, heads, kv_heads, head_dim):
    key, value = (tensor.repeat_interleave(heads // kv_heads, 1).transpose(0, 1) for tensor in (key, value))
    scores = query.transpose(0, 1) @ key.mT / math.sqrt(head_dim)
    scores = scores.masked_fill(~visible(q_len, kv_len, scores.device), -math.inf)
    exponentials = torch.exp(scores - scores.amax(-1, keepdim=True))
    return (exponentials @ value / exponentials.sum(-1, keepdim=True)).transpose(0, 1)


def parity(query, key, value, q_len, kv_len):
    # torch's fastest kernels take no mask, and its `is_causal` aligns the queries with the first keys.
    mask = visible(q_len, kv_len, query.device) if 1 < q_len < kv_len else None
    by_head = (tensor.transpose(0, 1)[None] for tensor in (query, key, value))
    out = torch.nn.functional.scaled_dot_product_attention(*by_head, mask, is_causal=q_len == kv_len, enable_gqa=True)
    return out[0].transpose(0, 1)
