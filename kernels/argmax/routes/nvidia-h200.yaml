schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    rows: {min: 128}
    dim: {min: 20784}
  variant: one_launch
  knobs: {kWorkGroup: 512, kPacks: 4}
- shape:
    dim: {min: 20784}
  variant: two_launches
  knobs: {kWorkGroup: 256, kPacks: 2}
