# SPDX-License-Identifier: MIT
summary: Two partial attention results merged by their log-sum-exps.
names: [merge_attn_states, merge_state, merge_states]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  first: {role: in, shape: [rows, dim]}
  first_lse: {role: in, dtype: f32, shape: [rows], range: [-20, 20]}
  second: {role: in, shape: [rows, dim]}
  second_lse: {role: in, dtype: f32, shape: [rows], range: [-20, 20]}
  merged: {role: out, shape: [rows, dim]}
  merged_lse: {role: out, dtype: f32, shape: [rows]}
priority:
  - {shape: {rows: 65536, dim: 128}}
guards:
  - {shape: {rows: 67, dim: 1001}}
bytes: 3 * rows * (dim * itemsize + 4)
flops: 3 * rows * dim
