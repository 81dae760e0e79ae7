# SPDX-License-Identifier: MIT
def oracle(x):
    return 3 * x


def parity(x):
    return x.float() * 3
