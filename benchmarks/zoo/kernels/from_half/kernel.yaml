# SPDX-License-Identifier: MIT
summary: Three times each f16 element, which is decoded from its bits.
call: from_half(q, x, out, n)
dtypes: [f32]
dims:
  n: {min: 1}
arguments:
  x: {role: in, dtype: f16, shape: [n]}
  out: {role: out, shape: [n]}
priority:
  - {shape: {n: 4096}}
bytes: n
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
