# SPDX-License-Identifier: MIT
schema: 1
summary: The index of each row's first maximum, or of its first NaN, as torch has it.
call: argmax<T>(q, x, index, rows, dim)
dtypes: [f32, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1, max: 2147483647}
arguments:
  x: {role: in, shape: [rows, dim], made: true}
  index: {role: out, dtype: i64, shape: [rows]}
  peaks: {role: scratch, dtype: f32, shape: [rows, "ceil_div(dim, 1024)"]}
  places: {role: scratch, dtype: i64, shape: [rows, "ceil_div(dim, 1024)"]}
priority:
  - {shape: {rows: 32, dim: 128256}, classes: [cpu]}  # a batch of logits
  - {shape: {rows: 256, dim: 128256}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # a batch of logits
  - {shape: {rows: 1, dim: 128256}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # one sequence
guards:
  - {shape: {rows: 1, dim: 50257}}
  - {shape: {rows: 67, dim: 1001}}
bytes: rows * (dim * itemsize + 8)
flops: rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: two_launches}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, two group reductions.
  two_launches:
    source: variants/two_launches.cpp
    summary: One work-group per piece of a row, then one per row.
    call: argmax<T>(q, x, index, peaks, places, rows, dim)
    knobs:
      kWorkGroup: [128, 256]
      kPacks: [2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  one_launch:
    source: variants/one_launch.cpp
    summary: One work-group per row, 16-byte loads.
    knobs:
      kWorkGroup: [256, 512]
      kPacks: [2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
      - dim <= 16777216  # places are compared as floats
  wide:
    source: variants/wide.cpp
    summary: One thread per row, explicit vectors, and a search of one block.
    knobs:
      kBlock: [512, 2048]
    constraints:
      - is_cpu
