# SPDX-License-Identifier: MIT
summary: A signed int4 matrix (low nibble first; one f16 scale for each group of a row) times a vector.
names: [int4_gemv, qgemv_int4, gemv_int4]
dims:
  n: {min: 1}
  k: {min: 32, multiple_of: 32}
  group: {values: [32, 64, 128]}
legal:
  - k % group == 0
arguments:
  packed: {role: in, dtype: u8, shape: [n, k // 2]}
  scales: {role: in, dtype: f16, shape: [n, k // group], range: [0.002, 0.05]}
  x: {role: in, shape: [k]}
  y: {role: out, shape: [n]}
priority:
  - {shape: {n: 8192, k: 8192, group: 128}}
guards:
  - {shape: {n: 67, k: 1056, group: 32}}
bytes: n * k // 2 + 2 * n * k // group + (n + k) * itemsize
flops: 2 * n * k
