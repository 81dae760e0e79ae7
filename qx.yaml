# SPDX-License-Identifier: MIT
schema: 1
targets: [intel-gpu, nvidia-gpu, cpu]

# The example and the zoo start from these, so a rewrite becomes a new variant.
frozen: [kernels/*/variants/plain.cpp]

# These kernels index in 64 bits, so a launch may have more than 2^31 work-items.
profiles:
  qx: {flags: [-O2, -fno-sycl-id-queries-fit-in-int]}
