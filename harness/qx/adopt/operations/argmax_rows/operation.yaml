# SPDX-License-Identifier: MIT
summary: The place of each row's greatest element; of equal ones, the first.
names: [argmax]
dims:
  rows: {min: 1}
  dim: {min: 1, max: 2147483647}
arguments:
  x: {role: in, shape: [rows, dim]}
  index: {role: out, dtype: i32, shape: [rows]}
priority:
  - {shape: {rows: 64, dim: 131072}}
guards:
  - {shape: {rows: 67, dim: 1001}}
bytes: rows * dim * itemsize + 4 * rows
flops: rows * dim
