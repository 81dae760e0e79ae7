schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    rows: {min: 616}
  variant: packed
  knobs: {kWorkGroup: 128, kPacks: 4}
- variant: packed
  knobs: {kWorkGroup: 256, kPacks: 2}
- variant: packed
  knobs: {kWorkGroup: 256, kPacks: 4}
