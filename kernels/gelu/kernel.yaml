# SPDX-License-Identifier: MIT
schema: 1
summary: Each element times the probability that a standard normal variable is below it (GELU, with erf).
call: gelu<T>(q, x, out, rows, dim)
dtypes: [f32, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  x: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 256, dim: 16384}, classes: [cpu]}  # prefill
  - {shape: {rows: 2048, dim: 16384}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # prefill
  - {shape: {rows: 32, dim: 16384}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode
guards:
  - {shape: {rows: 1, dim: 16384}}
  - {shape: {rows: 67, dim: 1001}}
bytes: 2 * rows * dim * itemsize
flops: 10 * rows * dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-item per element.
  packed:
    source: variants/packed.cpp
    summary: 16-byte loads, and a polynomial in place of erf.
    knobs:
      kWorkGroup: [128, 256]
      kPacks: [1, 2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  wide:
    source: variants/wide.cpp
    summary: Explicit vectors, and a polynomial in place of erf.
    knobs:
      kStreaming: [0, 1]
    constraints:
      - is_cpu
