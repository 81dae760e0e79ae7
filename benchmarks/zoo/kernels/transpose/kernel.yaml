# SPDX-License-Identifier: MIT
summary: A matrix transposed, through tiles of local memory.
call: transpose(q, x, out, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [dim, rows]}
priority:
  - {shape: {rows: 128, dim: 128}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
