# SPDX-License-Identifier: MIT
"""Many devices, on Ray. Import the modules that import Ray only inside `connection.connected`."""
