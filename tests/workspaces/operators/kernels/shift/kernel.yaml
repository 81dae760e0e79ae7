# SPDX-License-Identifier: MIT
summary: Each row times a weight per column, plus a constant.
call: shift(q, x, weight, out, rows, dim)
dtypes: [f32]
dims: {rows: {min: 1}, dim: {min: 1}}
arguments:
  x: {role: in, shape: [rows, dim]}
  weight: {role: in, shape: [dim]}
  out: {role: out, shape: [rows, dim], may_alias: [x]}
alignment: 128
priority: [{shape: {rows: 8, dim: 8}}]
bytes: 8 * rows * dim
flops: 2 * rows * dim
build: {include: [kernels/shift/include]}
default: plain
variants:
  plain: {source: plain.cpp}
