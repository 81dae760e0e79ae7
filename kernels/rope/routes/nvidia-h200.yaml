schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- shape:
    tokens: {min: 90}
  variant: packed
  knobs: {kWorkGroup: 256}
- variant: few_tokens
  knobs: {kHeads: 4}
