# SPDX-License-Identifier: MIT
"""Compiling here and running elsewhere."""
