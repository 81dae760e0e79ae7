schema: 1
device: AMD EPYC
class: cpu
rules:
- variant: wide
  knobs: {kRows: 8, kVectors: 2, kTileColumns: 128}
