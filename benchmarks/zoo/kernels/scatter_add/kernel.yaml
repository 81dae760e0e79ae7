# SPDX-License-Identifier: MIT
summary: Each term added, by atomics, to the total that its index names.
call: scatter_add(q, terms, index, totals, n, bins)
dtypes: [f32]
dims:
  n: {min: 1}
  bins: {min: 1}
arguments:
  terms: {role: in, shape: [n]}
  index: {role: in, dtype: i32, shape: [n], made: true}
  totals: {role: in-out, shape: [bins]}
priority:
  - {shape: {n: 16384, bins: 100}}
bytes: n + bins
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
