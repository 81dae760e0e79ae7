device: Another CPU
class: cpu
rules:
  - {dtypes: [f32], shape: {rows: {min: 3, max: 5}}, variant: plain, knobs: {kMark: 4}}
  - {shape: {rows: {min: 5}}, variant: plain, knobs: {kMark: 2}}
