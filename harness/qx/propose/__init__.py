# SPDX-License-Identifier: MIT
"""Where candidates come from: the knob search, written patches and models."""
