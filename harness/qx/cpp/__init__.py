# SPDX-License-Identifier: MIT
"""Reading C++ sources: their files, functions and knobs."""
