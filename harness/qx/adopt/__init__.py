# SPDX-License-Identifier: MIT
"""Making a workspace: the example, an empty one, or an existing repository."""
