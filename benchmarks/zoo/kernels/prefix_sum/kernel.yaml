# SPDX-License-Identifier: MIT
summary: Each row's running totals.
call: prefix_sum(q, x, out, rows, dim)
dtypes: [i32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim], range: [-1000, 1000]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 8, dim: 512}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
