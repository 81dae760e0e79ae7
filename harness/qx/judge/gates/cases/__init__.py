# SPDX-License-Identifier: MIT
"""What the gates ask of a kernel: shapes, values and sequences of calls."""
