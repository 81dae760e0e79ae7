# SPDX-License-Identifier: MIT
"""The notebook, the findings and the baseline page, which derive from the records."""
