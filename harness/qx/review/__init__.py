# SPDX-License-Identifier: MIT
"""A person's review of the records."""
