# SPDX-License-Identifier: MIT
"""The author and the advisor."""
