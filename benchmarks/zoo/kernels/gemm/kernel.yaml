# SPDX-License-Identifier: MIT
summary: D = activation(alpha op(A) op(B) + beta C + bias).
call: gemm<T>(q, a, b, c, bias, d, m, n, k, trans_a, trans_b, activation, alpha, beta)
dtypes: [f32]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1}
  trans_a: {values: [0, 1]}
  trans_b: {values: [0, 1]}
  activation: {values: [0, 1, 2]}
arguments:
  a: {role: in, shape: [k if trans_a else m, m if trans_a else k]}
  b: {role: in, shape: [n if trans_b else k, k if trans_b else n]}
  c: {role: in, shape: [m, n]}
  bias: {role: in, shape: [n]}
  d: {role: out, shape: [m, n]}
  alpha: {role: scalar, range: [0.25, 2], special: [1, -1]}
  beta: {role: scalar, range: [-2, 2], special: [0, 1]}
priority:
  - {shape: {m: 48, n: 96, k: 384, trans_a: 0, trans_b: 0, activation: 2}}
bytes: m * k + k * n + m * n
flops: 2 * m * n * k
deterministic: true
default: plain
variants:
  plain: {source: plain.cpp}
