# SPDX-License-Identifier: MIT
schema: 1
summary: y = x W^T + bias, with the weights laid out as nn.Linear keeps them. For one row of x, or a small batch.
call: linear<T>(q, x, weight, bias, y, m, n, k)
dtypes: [f32, bf16]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1}
arguments:
  x: {role: in, shape: [m, k]}
  weight: {role: in, shape: [n, k], from_memory: true}
  bias: {role: in, shape: [n], default: 0}
  y: {role: out, shape: [m, n]}
priority:
  - {shape: {m: 1, n: 576, k: 1536}, weight: 2, classes: [cpu]}  # SmolLM2-135M, decode: down
  - {shape: {m: 1, n: 576, k: 576}, dtypes: [f32], classes: [cpu]}  # decode: query
  - {shape: {m: 8, n: 576, k: 1536}, dtypes: [f32], classes: [cpu]}  # a small batch
  - {shape: {m: 1, n: 4096, k: 14336}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # Llama 8B, decode: down
  - {shape: {m: 4, n: 4096, k: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # a small batch
guards:
  - {shape: {m: 1, n: 67, k: 1001}}
  - {shape: {m: 35, n: 157, k: 192}}
bytes: (m * k + n * k + n + m * n) * itemsize
flops: 2 * m * n * k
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
    summary: One sub-group per row of the weights, 16-byte loads, no barrier.
    knobs:
      kWorkGroup: [64, 128, 256]
      kBatch: [2, 4]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  wide:
    source: variants/wide.cpp
    summary: Explicit vectors, with several stretches of the weights read side by side.
    knobs:
      kRows: [4, 8]
      kBatch: [2, 4]
      kTasksPerCore: [1, 4]
    constraints:
      - is_cpu
