# SPDX-License-Identifier: MIT
summary: Softmax over the scores that are not -inf. A row without any is zeros.
call: masked_softmax(q, x, out, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim], made: true}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 32, dim: 200}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
