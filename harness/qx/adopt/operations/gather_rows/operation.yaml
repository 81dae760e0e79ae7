# SPDX-License-Identifier: MIT
summary: The rows of a table that a list of indices names.
names: [gather, embedding, embedding_lookup, index_select]
unpassed: [entries]
dims:
  n: {min: 1}
  dim: {min: 1}
  entries: {min: 1}
arguments:
  table: {role: in, shape: [entries, dim]}
  ids: {role: in, dtype: i32, shape: [n], made: true}
  out: {role: out, shape: [n, dim]}
priority:
  - {shape: {n: 4096, dim: 1024, entries: 8192}}
guards:
  - {shape: {n: 67, dim: 1001, entries: 31}}
bytes: (n + min(n, entries)) * dim * itemsize + 4 * n
flops: n * dim
