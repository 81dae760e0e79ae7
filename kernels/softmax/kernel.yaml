# SPDX-License-Identifier: MIT
schema: 1
summary: The exponentials of each row, over their sum.
call: softmax<T>(q, x, out, rows, dim)
dtypes: [f32, f16, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 1024, dim: 4096}, weight: 1}
  - {shape: {rows: 8192, dim: 4096}, weight: 1, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}
  - {shape: {rows: 32, dim: 4096}, weight: 1, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}
guards:
  - {shape: {rows: 1, dim: 8192}}
  - {shape: {rows: 67, dim: 1001}}
bytes: 2 * rows * dim * itemsize
flops: 5 * rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: row_in_registers}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, three passes, two group reductions.
    knobs:
      kWorkGroup: [16, 32, 64, 128, 256, 512, 1024]
    constraints: [kWorkGroup <= max_work_group]
  online:
    source: variants/online.cpp
    summary: One sub-group per row, no barrier, the maximum and the sum in one pass.
    knobs:
      kSubGroup: [16, 32, 64]
      kRowsPerGroup: [1, 4, 8]
      kChunk: [2, 4, 8]
    constraints:
      - kSubGroup in sub_group_sizes
      - kSubGroup * kRowsPerGroup <= max_work_group
  row_in_registers:
    source: variants/row_in_registers.cpp
    summary: One work-group per row, 16-byte loads, the exponentials kept in registers.
    knobs:
      kWorkGroup: [64, 128, 256, 512, 1024]
      kKeptPacks: [1, 2, 4, 8]
    constraints:
      - kWorkGroup <= max_work_group
      - kWorkGroup * kKeptPacks <= 2048  # a group's registers
      - kKeptPacks <= 2 or not is_cpu  # more take long to compile there, and spill
  packed:
    source: variants/packed.cpp
    summary: One work-group per row, the row in registers, one barrier per reduction.
    knobs:
      kWorkGroup: [128, 256, 512]
      kPacks: [1, 2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
      - dim * itemsize <= 16 * kWorkGroup * kPacks  # the row fits the registers
      - kWorkGroup * kPacks >= 512
  wide:
    source: variants/wide.cpp
    summary: One thread per row, explicit vectors.
    knobs:
      kStreaming: [0, 1]
    constraints:
      - is_cpu
