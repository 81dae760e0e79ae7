# SPDX-License-Identifier: MIT
"""What the right answer is, and how far an honest kernel may lie from it."""
