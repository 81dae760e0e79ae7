# SPDX-License-Identifier: MIT
"""The orchestrator: beam, budgets, escalation."""
