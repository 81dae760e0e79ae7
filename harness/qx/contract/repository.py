# SPDX-License-Identifier: MIT
"""The sections of qx.yaml that describe an adopted repository."""

from qx.contract.yamlfile import Written


class RepositoryGate(Written):
    name: str


class RepositorySettings(Written):
    pass
