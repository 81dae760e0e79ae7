# SPDX-License-Identifier: MIT
summary: Adds x to the residual in place, and writes the RMSNorm of that sum.
names: [add_rms_norm]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  residual: {role: in-out, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 4096, dim: 4096}}
guards:
  - {shape: {rows: 1, dim: 4096}}
  - {shape: {rows: 67, dim: 1001}}
bytes: (4 * rows * dim + dim) * itemsize
flops: 5 * rows * dim
