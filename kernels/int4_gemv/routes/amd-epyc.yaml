schema: 1
device: AMD EPYC
class: cpu
rules:
- dtypes: [bf16]
  variant: wide
  knobs: {kRows: 8}
- variant: wide
  knobs: {kRows: 4}
