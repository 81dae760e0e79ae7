# SPDX-License-Identifier: MIT
"""Finding a function that launches a kernel, and what the repository says of its parameters."""
