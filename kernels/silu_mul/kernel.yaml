# SPDX-License-Identifier: MIT
schema: 1
summary: The gate of a Llama MLP, silu(gate) times up.
call: silu_mul<T>(q, gate, up, out, rows, dim)
dtypes: [f32, bf16]
dims:
  rows: {min: 1}
  dim: {min: 1}
arguments:
  gate: {role: in, shape: [rows, dim]}
  up: {role: in, shape: [rows, dim]}
  out: {role: out, shape: [rows, dim]}
priority:
  - {shape: {rows: 256, dim: 14336}, classes: [cpu]}  # prefill
  - {shape: {rows: 2048, dim: 14336}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # prefill
  - {shape: {rows: 32, dim: 14336}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode
guards:
  - {shape: {rows: 1, dim: 14336}}
  - {shape: {rows: 67, dim: 1001}}
bytes: 3 * rows * dim * itemsize
flops: 5 * rows * dim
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
    summary: 16-byte loads.
    knobs:
      kWorkGroup: [128, 256]
      kPacks: [1, 2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  wide:
    source: variants/wide.cpp
    summary: Explicit vectors, with the exponential inline.
    knobs:
      kStreaming: [0, 1]
    constraints:
      - is_cpu
