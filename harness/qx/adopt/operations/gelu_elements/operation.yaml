# SPDX-License-Identifier: MIT
summary: GELU of each element, with erf or with its tanh approximation.
names: [gelu]
switches: [tanh]
dims:
  n: {min: 1}
  tanh: {values: [0, 1]}
arguments:
  x: {role: in, shape: [n]}
  out: {role: out, shape: [n]}
priority:
  - {shape: {n: 33554432, tanh: 0}}
guards:
  - {shape: {n: 4099, tanh: 1}}
bytes: 2 * n * itemsize
flops: 10 * n
