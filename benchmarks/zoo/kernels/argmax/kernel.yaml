# SPDX-License-Identifier: MIT
summary: The index of any of a row's maxima.
call: argmax<T>(q, x, index, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1, max: 300000}
arguments:
  x: {role: in, shape: [rows, dim]}
  index: {role: out, dtype: i32, shape: [rows]}
priority:
  - {shape: {rows: 64, dim: 1000}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
