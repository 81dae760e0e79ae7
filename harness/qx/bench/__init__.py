# SPDX-License-Identifier: MIT
"""`qx bench`: the incumbent beside what a user would otherwise call."""
