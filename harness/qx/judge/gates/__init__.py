# SPDX-License-Identifier: MIT
"""Whether a kernel is right: the oracle, parity, hidden cases and a finalist's further checks."""
