schema: 1
device: AMD EPYC
class: cpu
rules:
- variant: wide
  knobs: {kKeys: 8}
