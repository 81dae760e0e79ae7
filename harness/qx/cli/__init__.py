# SPDX-License-Identifier: MIT
"""Commands and terminal views: the only code that prints or exits."""
