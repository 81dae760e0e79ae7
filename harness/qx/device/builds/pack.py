# SPDX-License-Identifier: MIT
"""Working from a pack: builds made on another machine, in place of a compiler."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from qx.base.errors import NeedsPerson
from qx.base.files import read_text
from qx.base.limits import YAML_BYTES
from qx.base.progress import Progress
from qx.base.yamlfile import load_model
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.compiler import Compiled, Compiler
from qx.device.toolchain import Toolchain, pinned_prefix

MANIFEST = "qx-pack.json"
WORKER_KEY = "worker"
NOT_PACKED = "it is not in the pack, and this workspace uses no compiler. Pack it with `qx build --pack`"


class PackManifest(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    format_version: Literal[1] = Field(1, alias="schema")
    target: str
    compiler: str
    identity: str
    """The part of each build's key that stands for the compiler."""


@dataclass(frozen=True)
class PackedCompiler(Compiler):
    def compile(self, files: Mapping[str, str | bytes], arguments: Sequence[str], progress: Progress) -> Compiled:
        return Compiled(None, NOT_PACKED, failure=Reason.NEEDS_DEVICE)


def read_manifest(workspace: Workspace) -> PackManifest | None:
    path = workspace.root / MANIFEST
    return load_model(PackManifest, read_text(path, YAML_BYTES), MANIFEST) if path.exists() else None


def runtime_toolchain(manifest: PackManifest) -> Toolchain:
    """The SYCL runtime on LD_LIBRARY_PATH, in the pinned toolchain, or installed by pip beside qx."""
    listed = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    for folder in (*listed, pinned_prefix() / "lib", Path(sys.prefix) / "lib"):
        if runtime := next(folder.resolve().glob("libsycl.so.*"), None):
            # The CPU device's driver is registered beside lib/.
            prefix = runtime.parent if Path.home().is_relative_to(runtime.parents[1]) else runtime.parents[1]
            return Toolchain(runtime, prefix, manifest.compiler, manifest.identity, runtime.parent)
    raise NeedsPerson(f"no SYCL runtime for this pack, built with {manifest.compiler}. Put its lib on LD_LIBRARY_PATH.")


def packed_worker(cache: BuildCache) -> Binary:
    worker = cache.find(WORKER_KEY)
    if not worker:
        raise NeedsPerson(f"{cache.folder}: the pack's builds are missing or damaged. Run `qx pack open FILE .` again.")
    return worker
