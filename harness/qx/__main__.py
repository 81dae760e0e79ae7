# SPDX-License-Identifier: MIT
"""`python -m qx` is the `qx` command."""

from qx.cli.main import main

main()
