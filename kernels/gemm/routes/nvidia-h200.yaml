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
  variant: pipelined
  knobs: {kTileRows: 32, kTileColumns: 32, kDepth: 128, kStages: 4, kWorkGroup: 128, kOwnColumns: 16}
- variant: pipelined
  knobs: {kTileRows: 128, kTileColumns: 256, kDepth: 32, kStages: 4, kWorkGroup: 256, kOwnColumns: 64}
