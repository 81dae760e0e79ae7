# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    return x.clamp(-448, 448)


def parity(x):
    return x.clamp(-448, 448).to(torch.float8_e4m3fn)
