# SPDX-License-Identifier: MIT
"""Every call of git."""
