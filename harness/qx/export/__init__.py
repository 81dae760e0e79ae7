# SPDX-License-Identifier: MIT
"""The routed kernels outside qx: as a C++ library, and as PyTorch operators."""
