# SPDX-License-Identifier: MIT
summary: Each row over its root mean square, times a weight.
call: rms_norm<T>(q, x, weight, out, rows, dim, eps)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 512, dim: 384}}
bytes: rows * dim
flops: rows * dim
deterministic: true
default: plain
variants:
  plain: {source: plain.cpp}
