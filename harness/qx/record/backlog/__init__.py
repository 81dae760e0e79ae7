# SPDX-License-Identifier: MIT
"""Reading and editing `perf/backlog.md`."""
