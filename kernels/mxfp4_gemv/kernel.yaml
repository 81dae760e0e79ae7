# SPDX-License-Identifier: MIT
schema: 1
summary: y = W x, where W holds E2M1 codes, times 2^(scale - 127) for each 32 columns of a row. Scales are 1 to 240.
call: mxfp4_gemv<T>(q, packed, scales, x, y, n, k)
dtypes: [f32, bf16]
dims:
  n: {min: 1}
  k: {min: 32, max: 16777216, multiple_of: 32}
arguments:
  packed: {role: in, dtype: u8, shape: [n, k // 2]}  # the even column in the low four bits
  scales: {role: in, dtype: u8, shape: [n, k // 32], range: [118, 130]}
  x: {role: in, shape: [k]}
  y: {role: out, shape: [n]}
alignment: 16
priority:
  - {shape: {n: 1024, k: 4096}, classes: [cpu]}  # decode: a key projection
  - {shape: {n: 14336, k: 4096}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode: up
  - {shape: {n: 4096, k: 14336}, dtypes: [bf16], classes: [intel-gpu, nvidia-gpu]}  # decode: down
guards:
  - {shape: {n: 67, k: 288}}
bytes: n * k // 2 + n * k // 32 + (n + k) * itemsize
flops: 2 * n * k
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: packed}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-group per row, one byte per step.
  packed:
    source: variants/packed.cpp
    summary: Several rows per work-group, 16-byte loads, codes decoded by moving their bits.
    requires: [fp16]
    knobs:
      kWorkGroup: [64, 128]
      kRows: [2, 4, 8]
    constraints:
      - kWorkGroup <= max_work_group
      - 32 in sub_group_sizes
  wide:
    source: variants/wide.cpp
    summary: Several rows per thread, explicit vectors.
    knobs:
      kRows: [4, 8]
    constraints:
      - is_cpu
  pairs:
    source: variants/pairs.cpp
    summary: Sixteen rows per work-group, and codes decoded two at a time as bf16.
    knobs:
      kSubGroups: [4, 8, 14]
    constraints:
      - itemsize == 2
      - 32 * kSubGroups <= max_work_group
      - 32 in sub_group_sizes
