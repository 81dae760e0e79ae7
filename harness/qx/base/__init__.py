# SPDX-License-Identifier: MIT
"""Errors, limits, files and YAML: what every other package needs."""
