# SPDX-License-Identifier: MIT
summary: One step of AdamW in place, given the two bias corrections 1 - beta ** step.
dims:
  n: {min: 1}
arguments:
  p: {role: in-out, shape: [n]}
  g: {role: in, shape: [n], range: [-4, 4]}
  m: {role: in-out, shape: [n], range: [-2, 2]}
  v: {role: in-out, shape: [n], range: [0.001, 4]}
  lr: {role: scalar, range: [0.01, 0.3]}
  beta1: {role: scalar, range: [0.5, 0.95]}
  beta2: {role: scalar, range: [0.9, 0.999]}
  eps: {role: scalar, range: [1.0e-8, 1.0e-5]}
  decay: {role: scalar, range: [0, 0.3]}
  correction1: {role: scalar, range: [0.1, 1]}
  correction2: {role: scalar, range: [0.01, 1]}
priority:
  - {shape: {n: 16777216}}
guards:
  - {shape: {n: 4099}}
bytes: 7 * n * itemsize
flops: 14 * n
