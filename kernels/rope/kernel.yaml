# SPDX-License-Identifier: MIT
schema: 1
summary: Rotary position embedding. Element i of each head turns with element i + head_dim / 2, by its token's angle i.
call: rope<T>(q, x, cos, sin, out, tokens, heads, head_dim)
dtypes: [f32, bf16]
dims:
  tokens: {min: 1}
  heads: {min: 1, max: 65536}
  head_dim: {min: 2, max: 4096, multiple_of: 2}
arguments:
  x: {role: in, shape: [tokens, heads, head_dim]}
  cos: {role: in, dtype: f32, shape: [tokens, head_dim // 2], range: [-1, 1]}
  sin: {role: in, dtype: f32, shape: [tokens, head_dim // 2], range: [-1, 1]}
  out: {role: out, shape: [tokens, heads, head_dim]}
priority:
  - {shape: {tokens: 1024, heads: 32, head_dim: 128}, classes: [cpu]}  # prefill
  - {shape: {tokens: 8192, heads: 32, head_dim: 128}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # prefill
  - {shape: {tokens: 32, heads: 32, head_dim: 128}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode
guards:
  - {shape: {tokens: 1, heads: 32, head_dim: 128}}
  - {shape: {tokens: 67, heads: 7, head_dim: 90}}
bytes: tokens * head_dim * (2 * heads * itemsize + 4)
flops: 3 * tokens * heads * head_dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-item per pair of elements.
  packed:
    source: variants/packed.cpp
    summary: One work-group per token, 16-byte loads.
    knobs:
      kWorkGroup: [128, 256]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  few_tokens:
    source: variants/few_tokens.cpp
    summary: Two pairs per work-item, in the fewest instructions.
    knobs:
      kHeads: [4, 16]
    constraints:
      - 32 * kHeads <= max_work_group
      - head_dim % 4 == 0 and tokens * heads * head_dim <= 2147483647
  wide:
    source: variants/wide.cpp
    summary: One thread per token, explicit vectors.
    knobs:
      kStreaming: [0, 1]
    constraints:
      - is_cpu
