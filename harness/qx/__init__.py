# SPDX-License-Identifier: MIT
"""qx optimizes SYCL kernels unattended. Its interface is the `qx` command; the subpackages are internal."""

__version__ = "0.1.0"
