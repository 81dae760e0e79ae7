# SPDX-License-Identifier: MIT
summary: Each row over the root of its sum of squares plus eps, in place.
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in-out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 65536, dim: 128}}
guards:
  - {shape: {rows: 67, dim: 1001}}
bytes: 2 * rows * dim * itemsize
flops: 3 * rows * dim
