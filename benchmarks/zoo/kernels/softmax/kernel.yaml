# SPDX-License-Identifier: MIT
summary: Each row's exponentials over their sum.
call: softmax<T>(q, x, out, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 512, dim: 384}}
bytes: rows * dim
flops: rows * dim
deterministic: true
default: plain
variants:
  plain: {source: plain.cpp}
