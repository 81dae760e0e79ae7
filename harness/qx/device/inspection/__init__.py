# SPDX-License-Identifier: MIT
"""What a device's compiler made of a kernel, and what a call does inside."""
