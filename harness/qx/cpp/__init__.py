# SPDX-License-Identifier: MIT
"""Reading C++ sources with tree-sitter: their declarations, knobs, calls and includes."""
