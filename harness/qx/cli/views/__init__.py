# SPDX-License-Identifier: MIT
"""What the commands show in a terminal."""
