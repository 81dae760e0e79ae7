# SPDX-License-Identifier: MIT
"""An exported library as PyTorch operators."""
