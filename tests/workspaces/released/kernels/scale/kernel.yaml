# SPDX-License-Identifier: MIT
schema: 1
summary: Each row times a weight per column and a factor.
call: scale<T>(q, x, weight, out, rows, dim, factor)
dtypes: [f32]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  factor: {role: scalar, range: [0.5, 2]}
priority:
  - {shape: {rows: 128, dim: 1024}, weight: 1}
guards:
  - {shape: {rows: 3, dim: 257}}
bytes: (2 * rows * dim + dim) * itemsize
flops: 2 * rows * dim
deterministic: true
default: plain
variants:
  plain:
    source: variants/plain.cpp
    knobs:
      kRepeats: [1, 16, 96]
