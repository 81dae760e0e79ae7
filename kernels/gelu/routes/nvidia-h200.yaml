schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    rows: {min: 286}
  variant: packed
  knobs: {kWorkGroup: 128, kPacks: 2}
- shape:
    dim: {min: 1188}
  variant: packed
  knobs: {kWorkGroup: 256, kPacks: 1}
