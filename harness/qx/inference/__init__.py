# SPDX-License-Identifier: MIT
"""Whole PyTorch models: where their time goes, which kernels can stand in for their modules, and whether that wins."""
