# SPDX-License-Identifier: MIT
"""Applying a win and committing it with its record, as one transaction."""
