# SPDX-License-Identifier: MIT
summary: How often each byte occurs.
call: histogram(q, x, counts, n)
dtypes: [f32]
dims:
  n: {min: 0}
arguments:
  x: {role: in, dtype: u8, shape: [n]}
  counts: {role: out, dtype: i32, shape: [256]}
priority:
  - {shape: {n: 8192}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
