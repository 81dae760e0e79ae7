# SPDX-License-Identifier: MIT
"""The one way from a candidate to a record."""
