# SPDX-License-Identifier: MIT
"""The gates, the paired comparison and the verdict rules: the only source of numbers."""
