# SPDX-License-Identifier: MIT
summary: Each element less its row's first, which a first launch sets aside.
call: differences(q, x, firsts, out, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  firsts: {role: scratch, shape: [rows]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 16, dim: 2048}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
