# SPDX-License-Identifier: MIT
summary: The product of two row-major matrices.
names: [gemm, dense_gemm]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1}
arguments:
  a: {role: in, shape: [m, k]}
  b: {role: in, shape: [k, n]}
  c: {role: out, shape: [m, n]}
priority:
  - {shape: {m: 2048, n: 2048, k: 2048}}
guards:
  - {shape: {m: 1, n: 1024, k: 1024}}
  - {shape: {m: 67, n: 129, k: 95}}
bytes: (m * k + k * n + m * n) * itemsize
flops: 2 * m * n * k
