# SPDX-License-Identifier: MIT
"""An MXFP4 matrix times a vector: the definition, and torch's own operations."""

import torch

BLOCK = 32
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def oracle(packed, scales, x):
    code = torch.arange(16, device=x.device)
    sign, exponent, mantissa = (field.to(x.dtype) for field in (code // 8, code // 2 % 4, code % 2))
    values = (1 - 2 * sign) * torch.where(exponent == 0, mantissa / 2, (1 + mantissa / 2) * 2 ** (exponent - 1))
    codes = torch.stack((packed % 16, packed // 16), -1).flatten(1)
    return (values[codes.int()] * (2 ** (scales.to(x.dtype) - 127)).repeat_interleave(BLOCK, 1)) @ x


def dequantize(packed, scales, dtype):
    values = torch.tensor([*E2M1, *(-size for size in E2M1)], dtype=dtype, device=packed.device)
    codes = torch.stack((packed & 15, packed >> 4), -1).view(*scales.shape, BLOCK)
    return (values[codes.int()] * torch.exp2(scales.float() - 127).to(dtype)[..., None]).flatten(1)


def parity(packed, scales, x):
    return torch.mv(dequantize(packed, scales, x.dtype), x)


def prepare_dense(packed, scales, dtype):
    return {"weights": dequantize(packed, scales, dtype)}


def baseline_dense(weights, x):
    return torch.mv(weights, x)
