# SPDX-License-Identifier: MIT
def oracle(x):
    return x.sort(-1).indices[:, -1]


def parity(x):
    return x.argmax(-1)


def canonical(x, index):
    return x.gather(-1, index.long()[:, None])
