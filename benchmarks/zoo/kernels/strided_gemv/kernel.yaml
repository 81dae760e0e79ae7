# SPDX-License-Identifier: MIT
summary: A matrix with padded rows times a vector, which is staged by tiles.
call: strided_gemv(q, a, v, out, rows, dim, stride)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 0}
  stride: {min: 1}
arguments:
  a: {role: in, shape: [rows, stride]}
  v: {role: in, shape: [dim]}
  out: {role: out, shape: [rows]}
priority:
  - {shape: {rows: 128, dim: 256, stride: 256}}
bytes: rows * dim
flops: rows * dim
legal: [stride >= dim]
default: plain
variants:
  plain: {source: plain.cpp}
