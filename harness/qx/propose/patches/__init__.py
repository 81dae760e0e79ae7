# SPDX-License-Identifier: MIT
"""Making, reading and merging patches."""
