# SPDX-License-Identifier: MIT
summary: The positive elements, in any order, and their number.
call: compact(q, x, out, count, n)
dtypes: [f32]
dims:
  n: {min: 1}
arguments:
  x: {role: in, shape: [n]}
  out: {role: out, shape: [n]}
  count: {role: out, dtype: i32, shape: [1]}
priority:
  - {shape: {n: 4096}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
