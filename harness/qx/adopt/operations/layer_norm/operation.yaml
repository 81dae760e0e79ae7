# SPDX-License-Identifier: MIT
summary: Each row less its mean, over its standard deviation, times a weight plus a bias per column.
dims:
  rows: {min: 1}
  dim: {min: 2}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  bias: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 8192, dim: 4096}}
guards:
  - {shape: {rows: 1, dim: 4096}}
  - {shape: {rows: 67, dim: 1001}}
bytes: (2 * rows * dim + 2 * dim) * itemsize
flops: 8 * rows * dim
