# SPDX-License-Identifier: MIT
"""Deriving routes from measured gains."""
