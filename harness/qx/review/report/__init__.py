# SPDX-License-Identifier: MIT
"""The report: one HTML page that works offline."""
