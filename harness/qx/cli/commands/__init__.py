# SPDX-License-Identifier: MIT
"""One module for each group of commands."""
