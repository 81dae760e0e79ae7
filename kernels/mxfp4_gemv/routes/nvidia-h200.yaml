schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    n: {min: 87}
  variant: packed
  knobs: {kWorkGroup: 64, kRows: 4}
