# SPDX-License-Identifier: MIT
schema: 1
summary: Causal attention with grouped heads, scaled by 1 / sqrt(head_dim). The queries are the last q_len tokens.
call: attention<T>(q, query, key, value, out, q_len, kv_len, heads, kv_heads, head_dim)
dtypes: [f32, bf16]
dims:
  q_len: {min: 1}
  kv_len: {min: 1, max: 1048576}
  heads: {min: 1, max: 1024}
  kv_heads: {min: 1}
  head_dim: {values: [64, 128]}
legal: [q_len <= kv_len, heads % kv_heads == 0]
arguments:
  query: {role: in, shape: [q_len, heads, head_dim]}
  key: {role: in, shape: [kv_len, kv_heads, head_dim], range: [-2, 2]}
  value: {role: in, shape: [kv_len, kv_heads, head_dim]}
  out: {role: out, shape: [q_len, heads, head_dim]}
  partials: {role: scratch, dtype: f32, shape: [q_len * heads, 64 if q_len <= 4 else 1, head_dim + 2]}
alignment: 16
priority:
  - {shape: {q_len: 128, kv_len: 128, heads: 8, kv_heads: 2, head_dim: 128}, classes: [cpu]}  # prefill
  - shape: {q_len: 1024, kv_len: 1024, heads: 32, kv_heads: 8, head_dim: 128}  # prefill
    dtypes: [bf16]
    classes: [intel-gpu, nvidia-gpu]
  - shape: {q_len: 1, kv_len: 4096, heads: 32, kv_heads: 8, head_dim: 128}  # decode
    dtypes: [bf16]
    classes: [intel-gpu, nvidia-gpu]
guards:
  - {shape: {q_len: 1, kv_len: 300, heads: 8, kv_heads: 2, head_dim: 128}}
  - {shape: {q_len: 19, kv_len: 75, heads: 6, kv_heads: 3, head_dim: 64}}
bytes: 2 * (q_len * heads + kv_len * kv_heads) * head_dim * itemsize
flops: 2 * q_len * (2 * kv_len - q_len + 1) * heads * head_dim
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: split_keys}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-item per query and head, with an online softmax.
  split_keys:
    source: variants/split_keys.cpp
    summary: Several queries per sub-group, the keys of a decode step split among sub-groups, and a merge.
    call: attention<T>(q, query, key, value, out, partials, q_len, kv_len, heads, kv_heads, head_dim)
    knobs:
      kRows: [4, 8]
    constraints:
      - 32 in sub_group_sizes
  joint_matrix:
    source: variants/joint_matrix.cpp
    summary: Keys and values in local memory, both products on the matrix engine, and split keys for a decode step.
    call: attention<T>(q, query, key, value, out, partials, q_len, kv_len, heads, kv_heads, head_dim)
    requires: [xmx_bf16]
    knobs:
      kKeys: [16, 32]
      kWorkGroup: [64, 128]
      kKeysPerSplit: [64, 128]
      kRegisters: [128, 256]
    constraints:
      - itemsize == 2
      - not (8 in sub_group_sizes)  # Arc A-series and CPUs have other matrix shapes
      - kRegisters == 256 or 16 in sub_group_sizes  # only Intel's GPUs have the choice
  wide:
    source: variants/wide.cpp
    summary: One thread per 16 queries, one in each lane of a vector.
    knobs:
      kKeys: [8, 16]
    constraints:
      - is_cpu
  pipelined:
    source: variants/pipelined.cpp
    summary: Both products on the matrix engine, scores that stay in registers, and keys that arrive meanwhile.
    call: attention<T>(q, query, key, value, out, partials, q_len, kv_len, heads, kv_heads, head_dim)
    requires: [xmx_bf16]
    knobs:
      kWorkGroup: [64, 128]
      kRowSteps: [1, 2]
      kKeys: [16, 32, 64]
      kKeysPerSplit: [64, 128]
      kRegisters: [128, 256]
    constraints:
      - kRegisters == 256 or 16 in sub_group_sizes
      - itemsize == 2
      - not (8 in sub_group_sizes)
      - kRowSteps * kKeys <= 64  # the scores fit the registers
      - (kWorkGroup * kRowSteps + 8 * kKeys) * (head_dim + 8) + 16 * kWorkGroup <= local_memory
