# SPDX-License-Identifier: MIT
"""The orchestrator. Rules are pure functions of a `Situation`; `run` carries out the `Move` that they choose."""
