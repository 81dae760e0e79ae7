# SPDX-License-Identifier: MIT
summary: Each row less its mean, over its deviation.
call: layer_norm(q, x, out, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 0}
  dim: {min: 2}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 32, dim: 384}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
