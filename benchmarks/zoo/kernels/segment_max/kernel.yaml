# SPDX-License-Identifier: MIT
summary: The maximum of each ragged segment, which is -inf for an empty one.
call: segment_max(q, x, offsets, out, n, parts)
dtypes: [f32]
dims:
  n: {min: 1}
  parts: {min: 1}
arguments:
  x: {role: in, shape: [n]}
  offsets: {role: in, dtype: i32, shape: [parts + 1], made: true}
  out: {role: out, shape: [parts]}
priority:
  - {shape: {n: 4096, parts: 64}}
bytes: n + parts
flops: n
default: plain
variants:
  plain: {source: plain.cpp}
