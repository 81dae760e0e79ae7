schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- dtypes: [bf16]
  shape:
    n: {min: 8193}
  variant: pairs
  knobs: {kSubGroups: 4}
- dtypes: [bf16]
  shape:
    n: {min: 1024}
  variant: pairs
  knobs: {kSubGroups: 14}
- shape:
    n: {min: 87}
  variant: packed
  knobs: {kWorkGroup: 64, kRows: 4}
