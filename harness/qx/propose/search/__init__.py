# SPDX-License-Identifier: MIT
"""The knob search."""
