schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- variant: joint_matrix
  knobs: {kKeys: 32, kWorkGroup: 128, kKeysPerSplit: 128}
- variant: split_keys
  knobs: {kRows: 8}
