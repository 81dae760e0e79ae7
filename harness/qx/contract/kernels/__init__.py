# SPDX-License-Identifier: MIT
"""What a kernel's folder declares: its contract, knobs and routes."""
