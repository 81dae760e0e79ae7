# SPDX-License-Identifier: MIT
"""When a family has reached its target, or is to be given up."""
