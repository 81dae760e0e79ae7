schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    q_len: {max: 64}
  variant: pipelined
  knobs: {kWorkGroup: 64, kRowSteps: 1, kKeys: 32, kKeysPerSplit: 64}
- variant: pipelined
  knobs: {kWorkGroup: 128, kRowSteps: 2, kKeys: 32, kKeysPerSplit: 64}
- variant: split_keys
  knobs: {kRows: 8}
