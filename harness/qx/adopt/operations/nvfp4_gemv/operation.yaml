# SPDX-License-Identifier: MIT
summary: An NVFP4 matrix (E2M1 elements, low nibble first; one E4M3 scale per 16; one scale for all) times a vector.
dims:
  n: {min: 1}
  k: {min: 32, multiple_of: 32}
arguments:
  packed: {role: in, dtype: u8, shape: [n, k // 2], made: true}
  scales: {role: in, dtype: u8, shape: [n, k // 16], made: true}
  global_scale: {role: scalar, range: [0.002, 0.02]}
  x: {role: in, shape: [k]}
  y: {role: out, shape: [n]}
priority:
  - {shape: {n: 8192, k: 8192}}
guards:
  - {shape: {n: 67, k: 1056}}
bytes: n * k // 2 + n * k // 16 + (n + k) * itemsize
flops: 2 * n * k
