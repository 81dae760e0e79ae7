# SPDX-License-Identifier: MIT
summary: Rows of activations times the transpose of an NVFP4 matrix (E2M1 elements; one E4M3 scale per 16; one for all).
dims:
  m: {min: 1, max: 256}
  n: {min: 1}
  k: {min: 32, multiple_of: 32}
arguments:
  packed: {role: in, dtype: u8, shape: [n, k // 2], made: true}
  scales: {role: in, dtype: u8, shape: [n, k // 16], made: true}
  global_scale: {role: scalar, range: [0.002, 0.02]}
  x: {role: in, shape: [m, k]}
  y: {role: out, shape: [m, n]}
priority:
  - {shape: {m: 4, n: 4096, k: 4096}}
guards:
  - {shape: {m: 3, n: 67, k: 1056}}
bytes: n * k // 2 + n * k // 16 + m * (n + k) * itemsize
flops: 2 * m * n * k
