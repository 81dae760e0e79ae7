# SPDX-License-Identifier: MIT
summary: Rows written into a table at distinct indices. Its other rows stay.
names: [scatter, index_copy]
unpassed: [spare]
dims:
  n: {min: 1}
  dim: {min: 1}
  spare: {min: 1}
arguments:
  table: {role: in-out, shape: [n + spare, dim]}
  src: {role: in, shape: [n, dim]}
  slots: {role: in, dtype: i32, shape: [n], made: true}
priority:
  - {shape: {n: 4096, dim: 1024, spare: 4096}}
guards:
  - {shape: {n: 67, dim: 1001, spare: 31}}
bytes: 2 * n * dim * itemsize + 4 * n
flops: n * dim
