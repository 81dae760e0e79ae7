# SPDX-License-Identifier: MIT
# These run the qx on PATH: an environment of their own would hold a second torch.
- id: qx-policy
  name: qx evidence policy
  entry: qx policy check --staged
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
- id: qx-policy-message
  name: qx evidence policy, claims of speed
  entry: qx policy check --staged --message
  language: system
  always_run: true
  stages: [commit-msg]
