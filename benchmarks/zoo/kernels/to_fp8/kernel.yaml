# SPDX-License-Identifier: MIT
summary: Each element as E4M3, rounded to the nearest and saturated.
call: to_fp8(q, x, out, n)
dtypes: [f32]
dims:
  n: {min: 1}
arguments:
  x: {role: in, shape: [n]}
  out: {role: out, dtype: f8e4m3, shape: [n]}
priority:
  - {shape: {n: 4096}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
