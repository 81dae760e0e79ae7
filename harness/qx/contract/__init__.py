# SPDX-License-Identifier: MIT
"""The formats that users write and the records that qx writes."""
