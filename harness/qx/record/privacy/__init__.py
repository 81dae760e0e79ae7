# SPDX-License-Identifier: MIT
"""Keeping secrets, this machine and the user's uncommitted work out of what gets committed."""
