# SPDX-License-Identifier: MIT
schema: 1
summary: In place, residual becomes x + residual, and x becomes the RMSNorm of that sum.
call: fused_add_rms_norm<T>(q, x, residual, weight, rows, dim, eps)
dtypes: [f32, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in-out, shape: [rows, dim]}
  residual: {role: in-out, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  eps: {role: scalar, range: [1.0e-6, 1.0e-4]}
priority:
  - {shape: {rows: 1024, dim: 4096}, classes: [cpu]}  # prefill
  - {shape: {rows: 8192, dim: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # prefill
  - {shape: {rows: 32, dim: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode
guards:
  - {shape: {rows: 1, dim: 4096}}
  - {shape: {rows: 67, dim: 1001}}
bytes: (4 * rows * dim + dim) * itemsize
flops: 5 * rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, scalar loads, a group reduction.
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
  wide:
    source: variants/wide.cpp
    summary: One thread per row, explicit vectors.
    constraints:
      - is_cpu
