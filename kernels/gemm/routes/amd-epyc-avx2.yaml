schema: 1
device: AMD EPYC
architecture: avx2
class: cpu
rules:
- variant: wide
  knobs: {kRows: 6, kVectors: 1, kTileColumns: 128}
