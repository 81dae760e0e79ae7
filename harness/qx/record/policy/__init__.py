# SPDX-License-Identifier: MIT
"""The evidence policy for commits."""
