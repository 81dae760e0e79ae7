# SPDX-License-Identifier: MIT
"""What qx writes: experiments, runs and patches."""
