# SPDX-License-Identifier: MIT
"""The beam's rules: pure functions of the backlog and the records."""
