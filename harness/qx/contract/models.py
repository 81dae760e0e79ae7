# SPDX-License-Identifier: MIT
"""The `models` section of qx.yaml."""

from qx.contract.yamlfile import Written


class ModelSettings(Written):
    pass
