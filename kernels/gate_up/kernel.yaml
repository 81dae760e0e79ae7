# SPDX-License-Identifier: MIT
schema: 1
summary: The gate and up projections of a Llama MLP in one pass, y = silu(x gate^T) times (x up^T).
call: gate_up<T>(q, x, gate, up, y, m, n, k)
dtypes: [f32, bf16]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1}
arguments:
  x: {role: in, shape: [m, k]}
  gate: {role: in, shape: [n, k], from_memory: true}
  up: {role: in, shape: [n, k], from_memory: true}
  y: {role: out, shape: [m, n]}
priority:
  - {shape: {m: 1, n: 1536, k: 576}, weight: 2, classes: [cpu]}  # SmolLM2-135M, decode
  - {shape: {m: 8, n: 1536, k: 576}, dtypes: [f32], classes: [cpu]}  # a small batch
  - {shape: {m: 1, n: 14336, k: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # Llama 8B, decode
guards:
  - {shape: {m: 1, n: 67, k: 1001}}
  - {shape: {m: 35, n: 157, k: 192}}
bytes: (m * k + 2 * n * k + m * n) * itemsize
flops: 4 * m * n * k + 5 * m * n
deterministic: true
default: plain
class_defaults:
  cpu: {variant: wide}
  intel-gpu: {variant: packed}
  nvidia-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per element of y.
  packed:
    source: variants/packed.cpp
    summary: One sub-group per row of both matrices, 16-byte loads, no barrier.
    knobs:
      kWorkGroup: [64, 128, 256]
      kBatch: [2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  wide:
    source: variants/wide.cpp
    summary: Explicit vectors, with several stretches of both matrices read side by side.
    knobs:
      kRows: [2, 4]
      kBatch: [2, 4]
      kTasksPerCore: [1, 4]
    constraints:
      - is_cpu
