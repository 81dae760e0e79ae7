# SPDX-License-Identifier: MIT
"""How fast a kernel is: paired rounds, quick screens and profiles."""
