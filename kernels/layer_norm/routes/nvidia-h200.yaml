schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    rows: {min: 512}
  variant: fixed_length
  knobs: {kWorkGroup: 128, kPacks: 4}
- variant: packed
  knobs: {kWorkGroup: 256, kPacks: 2}
