# SPDX-License-Identifier: MIT
schema: 1
targets: [intel-gpu, nvidia-gpu, cpu]

# The example and the zoo start from these, so a rewrite becomes a new variant.
frozen: [kernels/*/variants/plain.cpp]
