# SPDX-License-Identifier: MIT
"""A workspace as one commit, or the index, has it."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from qx.base.errors import BadInput
from qx.base.yamlfile import load_model
from qx.contract.kernels.routes import Route
from qx.contract.records.experiment import Experiment
from qx.contract.workspace import Kernel, Workspace
from qx.cpp.suffixes import CPP_SUFFIXES
from qx.device.builds.units import local_headers
from qx.git.repo import Git, Tree
from qx.record.store import RESULTS, parse_record

RECORD_PATH = re.compile(rf"{RESULTS}/[^/]+/[^/]+/experiments/[^/]+\.json")
_CONTRACT_PATH = re.compile(r"kernels/([^/]+)/kernel\.yaml")
_CODE_SUFFIX = "|".join(map(re.escape, [".py", *CPP_SUFFIXES]))
# No gate or verdict rests on the peers in gpu_baselines.py, so no record could speak for that file.
_KERNEL_FILE = re.compile(
    rf"kernels/([^/]+)/(?!gpu_baselines\.py$)(?:kernel\.yaml|routes/[^/]+\.yaml|.+(?:{_CODE_SUFFIX}))"
)


@dataclass(frozen=True, kw_only=True)
class CommittedWorkspace(Workspace):
    git: Git
    tree: Tree

    def read(self, path: str) -> str | None:
        return self.git.text(self.tree, path)

    def list_folder(self, folder: str, suffix: str) -> list[str]:
        return sorted(path for path in self.tree if posixpath.dirname(path) == folder and path.endswith(suffix))

    def kernel_names(self) -> list[str]:
        return sorted(match[1] for match in map(_CONTRACT_PATH.fullmatch, self.tree) if match)

    def differences(self, other: "CommittedWorkspace") -> list[str]:
        """The paths whose content differs."""
        ids, other_ids = ({path: blob.id for path, blob in side.tree.items()} for side in (self, other))
        return sorted({path for path, _ in ids.items() ^ other_ids.items()})

    def record(self, path: str) -> Experiment:
        return parse_record(Experiment, self.read(path) or "", path)

    @cached_property
    def record_paths(self) -> list[str]:
        """The newest runs first."""
        return sorted(filter(RECORD_PATH.fullmatch, self.tree), reverse=True)

    @cached_property
    def kernel_files(self) -> dict[str, set[str]]:
        """Each file of a kernel's code, routes or benchmark, with the kernels that it belongs to."""
        names = self.kernel_names()
        owners = {match[0]: {match[1]} for match in map(_KERNEL_FILE.fullmatch, self.tree) if match}
        owners = {path: kernels for path, kernels in owners.items() if kernels <= set(names)}
        for name in names:
            with suppress(BadInput):  # of a broken contract, only its folder is known
                kernel = self.kernel(name)
                for path in _sources(kernel, list(kernel.contract.variants)):
                    owners.setdefault(path, set()).add(name)
        return owners

    def routed_files(self, name: str) -> set[str]:
        """The routes of a kernel, and the sources and headers that some device runs."""
        kernel = self.kernel(name)
        paths = self.list_folder(f"{kernel.folder}/routes", ".yaml")
        routed = [rule.variant for path in paths for rule in load_model(Route, self.read(path) or "", path).rules]
        routed += [each.variant for first in kernel.contract.class_defaults.values() for each in first.in_order]
        return {*paths, *_sources(kernel, [*kernel.contract.variants.keys() & {kernel.contract.default, *routed}])}


def _sources(kernel: Kernel, variants: list[str]) -> set[str]:
    return {path for name in variants for path in (kernel.source_path(name), *local_headers(kernel, name))}
