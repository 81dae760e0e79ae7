# SPDX-License-Identifier: MIT
"""How a repository builds a source: its folders, flags and further files."""
