# SPDX-License-Identifier: MIT
summary: An MXFP4 matrix (E2M1 elements, low nibble first; one E8M0 scale per 32) times a vector.
dims:
  n: {min: 1}
  k: {min: 32, multiple_of: 32}
arguments:
  packed: {role: in, dtype: u8, shape: [n, k // 2], made: true}
  scales: {role: in, dtype: u8, shape: [n, k // 32], made: true}
  x: {role: in, shape: [k]}
  y: {role: out, shape: [n]}
priority:
  - {shape: {n: 8192, k: 8192}}
guards:
  - {shape: {n: 67, k: 1056}}
bytes: n * k // 2 + n * k // 32 + (n + k) * itemsize
flops: 2 * n * k
