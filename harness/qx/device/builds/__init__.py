# SPDX-License-Identifier: MIT
"""From a variant's source to a cached library."""
