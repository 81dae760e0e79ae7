# SPDX-License-Identifier: MIT
def oracle(x):
    return x.T


def parity(x):
    return x.transpose(0, 1)
