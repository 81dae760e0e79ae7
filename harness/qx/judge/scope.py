# SPDX-License-Identifier: MIT
"""What a patch may touch, and how far its effect reaches."""

import posixpath
import re

from qx.base.errors import BadInput
from qx.contract.devices.device import Device
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel, Workspace
from qx.cpp.knobs import find_knobs, set_knobs
from qx.cpp.suffixes import CPP_SUFFIXES
from qx.cpp.text import code_only
from qx.device.builds.units import local_headers


def variant_files(kernel: Kernel, variant: str) -> set[str]:
    return {kernel.source_path(variant), *local_headers(kernel, variant)}


def source_files(kernel: Kernel) -> set[str]:
    return {path for variant in kernel.contract.variants for path in variant_files(kernel, variant)}


def out_of_scope(kernel: Kernel, patch: Patch, device: Device) -> str | None:
    """What the patch touches that is not its to touch: anything but this kernel's code, variants and own route."""
    workspace, sources = kernel.workspace, source_files(kernel)
    for path in patch.paths:
        is_new_source = path.startswith(f"{kernel.folder}/") and path.endswith(CPP_SUFFIXES)
        if posixpath.normpath(path) != path or not (workspace.root / path).resolve().is_relative_to(workspace.root):
            return f"it names {path}, which leads outside the workspace"
        if workspace.settings.is_frozen(path):
            return f"it edits {path}, which qx.yaml freezes"
        if not (path in sources or is_new_source or path in (kernel.contract_path, kernel.route_path(device))):
            return f"it touches {path}, which is neither a source of {kernel.name} nor its route for this device"
    if kernel.contract_path not in patch.paths:
        return None
    try:
        changed = workspace.patched(patch).kernel(kernel.name).contract
    except BadInput as error:
        return f"it breaks the contract: {error}"
    free = ("variants",) if kernel.contract.variants else ("variants", "default")
    for key, value in kernel.contract:
        if key not in free and getattr(changed, key) != value:
            return f"it changes `{key}` in {kernel.contract_path}, where a candidate may change `variants` alone"
    allowed = {library for variant in kernel.contract.variants.values() for library in variant.link}
    for name, variant in changed.variants.items():
        if not set(variant.link) <= allowed:
            return f"it links the variant {name} to a library that the contract does not name"
    return None


def edited_sources(patch: Patch) -> set[str]:
    return {change.path for change in patch.files if change.before and not change.path.endswith(".yaml")}


def kernels_sharing(workspace: Workspace, name: str, patch: Patch) -> list[Kernel]:
    """The other kernels that compile a file which the patch edits."""
    edited = edited_sources(patch)
    others = [workspace.kernel(other) for other in workspace.kernel_names() if edited and other != name]
    return [kernel for kernel in others if edited & source_files(kernel)]


def code_growth(patch: Patch) -> int:
    """Characters of code added less those removed, apart from comments, spacing and the values of knobs."""
    sources = [change for change in patch.files if not change.path.endswith(".yaml")]
    return sum(_code_length(change.after) - _code_length(change.before) for change in sources)


def adds_complexity(patch: Patch) -> bool:
    is_new = any(change.before is None and not change.path.endswith(".yaml") for change in patch.files)
    return is_new or code_growth(patch) > 0


def _code_length(source: str | None) -> int:
    neutral = set_knobs(source or "", dict.fromkeys(find_knobs(source or ""), 0))
    return len(re.sub(r"\s", "", code_only(neutral)))
