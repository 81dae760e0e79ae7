# SPDX-License-Identifier: MIT
schema: 1
summary: D = activation(alpha op(A) op(B) + beta C + bias), all row-major, with one bias per column. beta = 0 ignores C.
call: gemm<T>(q, a, b, c, bias, d, m, n, k, trans_a, trans_b, activation, alpha, beta)
dtypes: [f32, f16, bf16]
dims:
  m: {min: 1}
  n: {min: 1}
  k: {min: 1}
  trans_a: {values: [0, 1]}
  trans_b: {values: [0, 1]}
  activation: {values: [0, 1, 2]}  # none, relu, gelu (with erf)
arguments:
  a: {role: in, shape: [k if trans_a else m, m if trans_a else k]}
  b: {role: in, shape: [n if trans_b else k, k if trans_b else n]}
  c: {role: in, shape: [m, n], made: true, default: 0}
  bias: {role: in, shape: [n], default: 0}
  d: {role: out, shape: [m, n]}
  alpha: {role: scalar, range: [0.25, 2], special: [1, -1]}
  beta: {role: scalar, range: [-2, 2], special: [0, 1]}
priority:
  # A linear layer of width 768, with its weights stored either way.
  - {shape: {m: 64, n: 768, k: 768, trans_a: 0, trans_b: 1, activation: 2}, weight: 1}
  - {shape: {m: 128, n: 768, k: 768, trans_a: 0, trans_b: 0, activation: 0}, weight: 1}
  - shape: {m: 2048, n: 2048, k: 2048, trans_a: 0, trans_b: 0, activation: 2}
    weight: 2
    classes: [intel-gpu, nvidia-gpu]
guards:
  - {shape: {m: 16, n: 256, k: 256, trans_a: 0, trans_b: 1, activation: 0}}
  - {shape: {m: 131, n: 157, k: 193, trans_a: 1, trans_b: 0, activation: 1}}
bytes: (m * k + k * n + 2 * m * n + n) * itemsize
flops: 2 * m * n * k
deterministic: true
default: plain
class_defaults:
  intel-gpu: {variant: joint_matrix, otherwise: {variant: local_tiles}}
variants:
  plain:
    source: variants/plain.cpp
    summary: One work-item per element of D.
    knobs:
      kGroupRows: [1, 4, 16]
      kGroupColumns: [16, 32, 64]
    constraints: [kGroupRows * kGroupColumns <= max_work_group]
  register_blocks:
    source: variants/register_blocks.cpp
    summary: A block of D per sub-group, in registers, with no local memory and no barrier.
    knobs:
      kSubGroup: [16, 32]
      kRows: [4, 8, 16]
      kBlocksPerGroup: [1, 4, 8]
    constraints:
      - kSubGroup in sub_group_sizes
      - kSubGroup * kBlocksPerGroup <= max_work_group
  local_tiles:
    source: variants/local_tiles.cpp
    summary: Slices of A and B in local memory, and a square block of D per work-item in registers.
    knobs:
      kSide: [8, 16]
      kBlock: [2, 4, 8]
      kDepth: [8, 16, 32]
    constraints:
      - kSide * kSide <= max_work_group
      - 2 * 4 * kDepth * (kSide * kBlock + 4) <= local_memory
      - (kBlock <= 4 and kDepth <= 16) or not is_cpu  # larger ones take long to compile there, and gain nothing
  wide:
    source: variants/wide.cpp
    summary: One thread per tile, slices of A and B in its cache, a block of explicit vectors in registers.
    knobs:
      kRows: [4, 6, 8]
      kVectors: [1, 2, 4]
      kTileColumns: [128, 256]
    constraints:
      - is_cpu
      - kRows * kVectors in (6, 16)  # the sums fit AVX2's registers, or AVX-512's
  joint_matrix:
    source: variants/joint_matrix.cpp
    summary: Slices of A and B in local memory, multiplied by the matrix engine.
    requires: [xmx_bf16]
    knobs:
      kTile: [32, 64, 128]
      kDepth: [32, 64, 128, 256]
      kWorkGroup: [128, 256]
      kRegisters: [128, 256]
    constraints:
      - kTile * kDepth in (4096, 8192)  # the slices fit local memory and the registers
      - kWorkGroup <= 4 * kTile
      - itemsize == 2 and trans_a == 0
      - not (8 in sub_group_sizes)  # Arc A-series and CPUs have other matrix shapes
      - kRegisters == 256 or 16 in sub_group_sizes  # only Intel's GPUs have the choice
  pipelined:
    source: variants/pipelined.cpp
    summary: Slices that arrive in local memory during the matrix engine's products, and large blocks of D in registers.
    requires: [xmx_bf16]
    knobs:
      kTileRows: [32, 64, 128]
      kTileColumns: [32, 64, 256]
      kDepth: [32, 128]
      kStages: [3, 4]
      kWorkGroup: [128, 256]
      kOwnColumns: [16, 32, 64]
      kRegisters: [128, 256]
    constraints:
      - kRegisters == 256 or 16 in sub_group_sizes
      - itemsize == 2 and trans_a == 0
      - not (8 in sub_group_sizes)  # Arc A-series and CPUs have other matrix shapes
      # Three sizes of tile, each with the rest that suits it.
      - kTileRows == 2 * kOwnColumns and kTileColumns == (256 if kTileRows == 128 else kTileRows)
      - kDepth == (128 if kTileRows == 32 else 32) and kWorkGroup == (256 if kTileRows == 128 else 128)
      - 2 * (kStages * (kTileRows + kTileColumns + 8) * (kDepth + 8) + (kTileRows + 1) * (kTileColumns + 8)) <= local_memory
