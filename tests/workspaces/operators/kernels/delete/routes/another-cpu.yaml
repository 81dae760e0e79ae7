device: Another CPU
class: cpu
rules:
  - {dtypes: [f32], shape: {rows: {min: 3, max: 5}}, variant: plain, knobs: {kMark: 4, Tens: 3, hundreds: 5, THOUSANDS: 7}}
  - {shape: {rows: {min: 5}}, variant: plain, knobs: {kMark: 2}}
