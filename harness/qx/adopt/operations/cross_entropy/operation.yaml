# SPDX-License-Identifier: MIT
summary: Each row's cross-entropy loss, from its logits and its target class.
dims:
  rows: {min: 1}
  classes: {min: 2}
arguments:
  logits: {role: in, shape: [rows, classes]}
  target: {role: in, dtype: i32, shape: [rows], made: true}
  loss: {role: out, dtype: f32, shape: [rows]}
priority:
  - {shape: {rows: 1024, classes: 32768}}
guards:
  - {shape: {rows: 67, classes: 1001}}
bytes: rows * classes * itemsize + 8 * rows
flops: 4 * rows * classes
