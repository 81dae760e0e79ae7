# SPDX-License-Identifier: MIT
"""A contract from a torch module: trace it, size it, check the result against the module, and write it."""
