# SPDX-License-Identifier: MIT
schema: 1

# Claims are about these devices: classes (intel-gpu, nvidia-gpu, cpu) or models (Arc Pro B60).
# On any other, a win waits as CANDIDATE.
targets: [$device_class]

# These kernels index in 64 bits, so a launch may have more than 2^31 work-items.
profiles:
  qx: {flags: [-O2, -fno-sycl-id-queries-fit-in-int]}
