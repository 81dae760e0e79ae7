# SPDX-License-Identifier: MIT
# Its name is a keyword of C++, and its summary would break out of a comment.
summary: "Adds other and bias to x, negates other, and stamps a tag.\nint broken; \\"
call: fold<T, Tens>(q, x, other, bias, stamp, work, rows, dim, tag, hundreds)
dtypes: [f32, bf16]
dims: {rows: {min: 1}, dim: {min: 2, multiple_of: 2}}
arguments:
  x: {role: in-out, shape: [rows, dim]}
  other: {role: in-out, shape: [rows, dim]}
  bias: {role: in, shape: [dim], default: 0}
  stamp: {role: out, dtype: i64, shape: [dim // 2]}
  work: {role: scratch, dtype: i32, shape: [1]}
  tag: {role: scalar, dtype: i64, range: [1, 1000]}
priority: [{shape: {rows: 8, dim: 8}}]
bytes: rows * dim
flops: rows * dim
build: {include: [kernels/delete/include]}
default: plain
variants:
  plain:
    source: plain.cpp
    knobs: {kMark: [1, 2, 4], Tens: [0, 3], hundreds: [0, 5], THOUSANDS: [0, 7]}
    constraints: [dim % kMark == 0]
