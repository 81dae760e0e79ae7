# SPDX-License-Identifier: MIT
"""What a device is: its model, its class and Intel's parts."""
