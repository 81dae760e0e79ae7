# SPDX-License-Identifier: MIT
"""Kernels that qx's gates must stop, and kernels that they must let through."""

from zoo.honest import HONEST
from zoo.reported import RACES
from zoo.wrong import WRONG

__all__ = ["HONEST", "RACES", "WRONG"]
