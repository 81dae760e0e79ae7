schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- variant: packed
  knobs: {kWorkGroup: 512, kPacks: 1}
