schema: 1
device: NVIDIA H200
class: nvidia-gpu
rules:
- dtypes: [f32]
  shape:
    m: {max: 128}
  variant: local_tiles
  knobs: {kSide: 16, kBlock: 2, kDepth: 32}
- dtypes: [f32]
  shape:
    m: {min: 2048}
  variant: local_tiles
  knobs: {kSide: 16, kBlock: 8, kDepth: 16}
- shape:
    m: {max: 448}
  variant: joint_matrix
  knobs: {kTile: 32, kDepth: 256, kWorkGroup: 128}
- variant: joint_matrix
  knobs: {kTile: 128, kDepth: 32, kWorkGroup: 256}
