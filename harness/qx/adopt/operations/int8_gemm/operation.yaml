# SPDX-License-Identifier: MIT
summary: The product of two int8 matrices, times one scale for each row and one for each column.
names: [qgemm_int8, gemm_int8, w8a8, scaled_mm]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1, max: 131071}  # so that a sum fits in 32 bits
arguments:
  a: {role: in, dtype: i8, shape: [m, k]}
  b: {role: in, dtype: i8, shape: [k, n]}
  a_scale: {role: in, dtype: f32, shape: [m], range: [0.001, 0.02]}
  b_scale: {role: in, dtype: f32, shape: [n], range: [0.001, 0.02]}
  c: {role: out, shape: [m, n]}
priority:
  - {shape: {m: 1024, n: 1024, k: 1024}}
guards:
  - {shape: {m: 67, n: 35, k: 129}}
bytes: (m + n) * (k + 4) + m * n * itemsize
flops: 2 * m * n * k
