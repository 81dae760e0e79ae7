# SPDX-License-Identifier: MIT
summary: The gradient of GELU, with erf or with its tanh approximation.
names: [gelu_bwd, gelu_grad]
switches: [tanh]
dims:
  n: {min: 1}
  tanh: {values: [0, 1]}
arguments:
  grad_out: {role: in, shape: [n]}
  x: {role: in, shape: [n]}
  grad_in: {role: out, shape: [n]}
priority:
  - {shape: {n: 16777216, tanh: 0}}
guards:
  - {shape: {n: 4099, tanh: 1}}
bytes: 3 * n * itemsize
flops: 20 * n
