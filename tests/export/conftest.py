# SPDX-License-Identifier: MIT
"""Two workspaces serve all these tests, so that each kernel is gated once."""

import pytest

from qx.torch import load
from support import make_planted, qx_json


@pytest.fixture(scope="package")
def root(tmp_path_factory):
    return make_planted(tmp_path_factory.mktemp("export") / "first", "operators")


@pytest.fixture(scope="package")
def ops(root):
    return load(root, namespace="qx_test")


@pytest.fixture(scope="package")
def second_root(tmp_path_factory):
    """Its `shift` adds 2, and differs from the first only in a header."""
    root = make_planted(tmp_path_factory.mktemp("export") / "second", "operators")
    for path in (root / "kernels/shift/include/amount.hpp", root / "kernels/shift/reference.py"):
        path.write_text(path.read_text().replace("kAmount = 1", "kAmount = 2").replace("AMOUNT = 1", "AMOUNT = 2"))
    return root


@pytest.fixture(scope="package")
def second_export(second_root):
    return qx_json(second_root, "export", "shift", "--name", "second")
