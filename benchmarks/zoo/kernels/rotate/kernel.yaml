# SPDX-License-Identifier: MIT
summary: The halves of each row turned by an angle, in place or not.
call: rotate(q, x, out, angle, rows, dim)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 2, multiple_of: 2}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim], may_alias: [x]}
  angle: {role: scalar, range: [0.1, 1.5]}
priority:
  - {shape: {rows: 64, dim: 128}}
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
