# SPDX-License-Identifier: MIT
"""Each of torch's fused attentions, since the one that it chooses itself need not be the fastest."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def fused(backend):
    def attend(query, key, value, q_len, kv_len):
        by_head = (tensor.transpose(0, 1)[None] for tensor in (query, key, value))
        with sdpa_kernel(backend):
            out = torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=q_len == kv_len, enable_gqa=True)
        return out[0].transpose(0, 1)

    return attend


baseline_flash = fused(SDPBackend.FLASH_ATTENTION)
baseline_cudnn = fused(SDPBackend.CUDNN_ATTENTION)
