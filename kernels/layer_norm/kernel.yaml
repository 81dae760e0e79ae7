# SPDX-License-Identifier: MIT
schema: 1
summary: Each row less its mean, over its standard deviation, times a weight and plus a bias per column.
call: layer_norm<T>(q, x, weight, bias, out, rows, dim, eps)
dtypes: [f32, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  bias: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 1024, dim: 4096}, classes: [cpu]}  # prefill
  - {shape: {rows: 8192, dim: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # prefill
  - {shape: {rows: 32, dim: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode
guards:
  - {shape: {rows: 1, dim: 4096}}
  - {shape: {rows: 67, dim: 1001}}
bytes: (2 * rows * dim + 2 * dim) * itemsize
flops: 7 * rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, three passes, two group reductions.
  packed:
    source: variants/packed.cpp
    summary: One work-group per row, 16-byte loads, the row in registers.
    knobs:
      kWorkGroup: [128, 256, 512]
      kPacks: [1, 2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
      - dim * itemsize <= 16 * kWorkGroup * kPacks  # the row fits the registers
      - kWorkGroup * kPacks >= 512
  fixed_length:
    source: variants/fixed_length.cpp
    summary: As packed, with the row's length fixed at compile time.
    knobs:
      kWorkGroup: [128, 256]
      kPacks: [2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
      - dim * itemsize == 16 * kWorkGroup * kPacks
  wide:
    source: variants/wide.cpp
    summary: One thread per row, explicit vectors.
    knobs:
      kStreaming: [0, 1]
    constraints:
      - is_cpu
