# SPDX-License-Identifier: MIT
"""All that only `--ray` needs. Import the modules that import Ray only inside `connection.connected`."""
