# SPDX-License-Identifier: MIT
"""qx optimizes SYCL kernels unattended. It offers the `qx` command and `qx.torch.load`; the rest is internal."""

__version__ = "0.1.0"
