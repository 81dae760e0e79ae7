# SPDX-License-Identifier: MIT
"""A small repository with its own kernels, build, gates and metadata, for qx to adopt."""

import shutil

from qx.adopt.workspace import initialize
from qx.contract.workspace import Workspace
from support import PROJECT, commit_all, git

SOURCE = "kernels/norms/native/norms.sycl.cpp"
MANIFEST = ".quixicore/kernels.yaml"


def make_adoptable(root):
    shutil.copytree(PROJECT / "tests" / "workspaces" / "adoptable", root)
    git(root, "init", "-q", "-b", "main")
    git(root, "config", "user.name", "qx tests")
    git(root, "config", "user.email", "tests@example.invalid")
    commit_all(root)
    return root


def make_adopted(root):
    initialize(make_adoptable(root))
    return Workspace.find(root)
