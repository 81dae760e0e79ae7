# SPDX-License-Identifier: MIT
"""A small repository with its own kernels, build, gates and metadata, for qx to adopt."""

import shutil
from dataclasses import replace

from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.subject import examine
from qx.adopt.functions.finding import Finder
from qx.adopt.workspace import initialize
from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.record.landing.manifest import read_operations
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


def subject_in(workspace, name, path=None, function=None):
    """Without the gates, so that CMake is not run."""
    workspace = replace(workspace, settings=workspace.settings.model_copy(update={"gates": []}))
    repository, operation = RepositoryBuild(workspace, Progress()), read_operations(workspace).get(name)
    return examine(
        repository, name, operation, Finder(workspace, repository.files).find(name, operation, path, function)
    )
