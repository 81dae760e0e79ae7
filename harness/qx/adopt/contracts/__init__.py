# SPDX-License-Identifier: MIT
"""`qx kernel add`: from an existing function to a proven contract."""
