# SPDX-License-Identifier: MIT
summary: Each element times its sigmoid.
names: [swish]
dims:
  n: {min: 1}
arguments:
  x: {role: in, shape: [n]}
  out: {role: out, shape: [n]}
priority:
  - {shape: {n: 33554432}}
guards:
  - {shape: {n: 4099}}
bytes: 2 * n * itemsize
flops: 4 * n
