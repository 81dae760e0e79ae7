# SPDX-License-Identifier: MIT
summary: A bit for each key, mixed with a 64-bit seed.
call: coin_flips(q, keys, heads, seed, n)
dtypes: [u32]
dims:
  n: {min: 1}
arguments:
  keys: {role: in, shape: [n]}
  heads: {role: out, dtype: bool, shape: [n]}
  seed: {role: scalar, dtype: u64, range: [0, 18446744073709551615]}
priority:
  - {shape: {n: 4096}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
