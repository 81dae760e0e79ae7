# SPDX-License-Identifier: MIT
"""Toolchain, build cache, sandbox, worker, capabilities and roofline."""
