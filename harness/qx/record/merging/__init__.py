# SPDX-License-Identifier: MIT
"""Settling what a git merge or rebase left in the documents."""
