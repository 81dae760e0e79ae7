# SPDX-License-Identifier: MIT
def oracle(x):
    return x.long().cumsum(-1)


def parity(x):
    return x.cumsum(-1, dtype=x.dtype)
