# SPDX-License-Identifier: MIT
schema: 1

# Claims are about these devices: classes (intel-gpu, nvidia-gpu, cpu) or models (Arc Pro B60).
# On any other, a win waits as CANDIDATE.
targets: [$device_class]
