schema: 1
device: Stored Test CPU
class: cpu
rules:
- variant: plain
  knobs: {kRepeats: 1}
