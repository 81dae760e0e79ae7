# SPDX-License-Identifier: MIT
summary: The length of each pair, in f64.
call: lengths(q, x, y, out, n)
dtypes: [f64]
dims:
  n: {min: 1}
arguments:
  x: {role: in, shape: [n]}
  y: {role: in, shape: [n]}
  out: {role: out, shape: [n]}
priority:
  - {shape: {n: 4096}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
