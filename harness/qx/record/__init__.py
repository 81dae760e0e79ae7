# SPDX-License-Identifier: MIT
"""Results, notebook, backlog, findings and git."""
