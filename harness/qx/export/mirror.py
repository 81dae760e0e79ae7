# SPDX-License-Identifier: MIT
"""A workspace's stand-in in the user's cache. It takes the builds and records that the workspace itself cannot."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace

from qx.base.files import digest, write_atomic
from qx.contract.workspace import Routing, Workspace
from qx.device.toolchain import cache_folder
from qx.export.coverage import route_file
from qx.judge.scope import source_files


def is_writable(workspace: Workspace) -> bool:
    folders = (workspace.root / name for name in ("", "build", workspace.settings.build_folder, "perf", "perf/results"))
    return all(os.access(folder, os.W_OK) for folder in folders if folder.exists())


def mirror_of(workspace: Workspace) -> Workspace:
    return replace(workspace, root=cache_folder() / "workspaces" / digest(str(workspace.root))[:16])


def filled_mirror(workspace: Workspace, routings: Sequence[Routing]) -> Workspace:
    """With these kernels' files, and no route but the one in force."""
    mirror, paths = mirror_of(workspace), {"qx.yaml"}
    shutil.rmtree(mirror.root / "kernels", ignore_errors=True)
    for routing in routings:
        kernel = routing.kernel
        python = workspace.list_folder(kernel.folder, ".py")
        paths |= {kernel.contract_path, *python, *source_files(kernel), *route_file(routing)}
    for path in paths:
        write_atomic(mirror.root / path, workspace.read(path) or "")
    return mirror
