# SPDX-License-Identifier: MIT
"""`qx doctor --full`: all that qx needs of a machine, tried once, with a remedy for each failure."""
