# SPDX-License-Identifier: MIT
summary: The Walsh-Hadamard transform of each row, not normalized.
names: [fwht]
dims:
  rows: {min: 1}
  n: {values: [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]}
arguments:
  x: {role: in, shape: [rows, n]}
  out: {role: out, shape: [rows, n]}
priority:
  - {shape: {rows: 8192, n: 1024}}
guards:
  - {shape: {rows: 67, n: 64}}
bytes: 2 * rows * n * itemsize
flops: rows * n
