schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- variant: split_keys
  knobs: {kRows: 8}
