# SPDX-License-Identifier: MIT
def oracle(keys, seed):
    return (keys.long() + seed % 251) % 251 % 2 == 1


def parity(keys, seed):
    return ((keys.long() % 251 + seed % 251) % 251 & 1).bool()
