# SPDX-License-Identifier: MIT
summary: The first columns of strided fp8 rows, times a count, where a mask allows. Each argument has its own dtype.
call: pick(q, codes, keep, count, out, seeds, rows, dim, stride, negate, seed)
dtypes: [f64]
dims: {rows: {min: 0}, dim: {min: 1}, stride: {min: 1}}
legal: [stride >= dim]
arguments:
  codes: {role: in, dtype: f8e5m2, shape: [rows, stride], range: [-4, 4]}
  keep: {role: in, dtype: bool, shape: [rows]}
  count: {role: in, dtype: u16, shape: [rows]}
  out: {role: out, shape: [rows, dim]}
  seeds: {role: out, dtype: i64, shape: [1]}
  negate: {role: scalar, dtype: bool}
  seed: {role: scalar, dtype: u64, range: [0, 9223372036854775807]}
priority: [{shape: {rows: 64, dim: 8, stride: 11}}]
bytes: rows * dim * 9
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp}
