# SPDX-License-Identifier: MIT
import math

import torch


def oracle(x, angle):
    first, second = x.chunk(2, -1)
    cos, sin = math.cos(angle), math.sin(angle)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)


def parity(x, angle):
    turned = torch.complex(*x.chunk(2, -1)) * complex(math.cos(angle), math.sin(angle))
    return torch.cat((turned.real, turned.imag), -1)
