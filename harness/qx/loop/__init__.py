# SPDX-License-Identifier: MIT
"""`qx run`: pick a family, propose, judge, record, until the budget ends."""
