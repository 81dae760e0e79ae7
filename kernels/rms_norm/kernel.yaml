# SPDX-License-Identifier: MIT
schema: 1
summary: Each row over its root mean square, times a weight per column.
call: rms_norm<T>(q, x, weight, out, rows, dim, eps)
dtypes: [f32, f16, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 1024, dim: 4096}, weight: 1}
  - {shape: {rows: 8192, dim: 4096}, weight: 1, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}
  - {shape: {rows: 32, dim: 4096}, weight: 1, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}
guards:
  - {shape: {rows: 1, dim: 4096}}
  - {shape: {rows: 67, dim: 1001}}
bytes: (2 * rows * dim + dim) * itemsize
flops: 4 * rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: row_in_registers}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, scalar loads, a group reduction.
    knobs:
      kWorkGroup: [16, 32, 64, 128, 256, 512, 1024]
    constraints: [kWorkGroup <= max_work_group]
  sub_group_rows:
    source: variants/sub_group_rows.cpp
    summary: One sub-group per row, no barrier, several running sums per lane.
    knobs:
      kSubGroup: [16, 32, 64]
      kRowsPerGroup: [1, 4, 8]
      kUnroll: [1, 2, 4]
    constraints:
      - kSubGroup in sub_group_sizes
      - kSubGroup * kRowsPerGroup <= max_work_group
  row_in_registers:
    source: variants/row_in_registers.cpp
    summary: One work-group per row, 16-byte loads, the row kept in registers across the reduction.
    knobs:
      kWorkGroup: [64, 128, 256, 512, 1024]
      kKeptPacks: [1, 2, 4, 8]
    constraints:
      - kWorkGroup <= max_work_group
      - kWorkGroup * kKeptPacks <= 2048  # a group's registers
      - kKeptPacks <= 2 or not is_cpu  # more take long to compile there, and spill
  packed:
    source: variants/packed.cpp
    summary: One work-group per row, the row and its weights in registers, one barrier.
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
