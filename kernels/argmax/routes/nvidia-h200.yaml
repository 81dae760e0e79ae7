schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    dim: {min: 20784}
  variant: two_launches
  knobs: {kWorkGroup: 256, kPacks: 2}
