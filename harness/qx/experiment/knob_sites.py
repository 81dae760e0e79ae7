# SPDX-License-Identifier: MIT
"""The lines outside a win's patch at which the repository still sets a knob's old value."""

import re

from qx.contract.kernels.knobs import knob_origins, knob_places
from qx.contract.records.patch import Patch
from qx.contract.workspace import Workspace
from qx.experiment.entry_points import read_or_skip, searching
from qx.git.files import files_matching

_BUILD_FILES = ("CMakeLists.txt", ".cmake", "Makefile", ".mk", "meson.build", "setup.py", "CMakePresets.json")
_MOST_LINES = 4


def lines_to_change(workspace: Workspace, name: str, patch: Patch) -> list[str]:
    """A sentence for each knob that the patch changes in the contract, and that callers or a build file set."""
    before = workspace.kernel(name)
    if before.contract.routed or before.contract_path not in patch.paths:
        return []
    patched, sentences = workspace.patched(patch), []
    after, variant = patched.kernel(name), before.contract.default
    old = knob_places(before, variant)
    for knob, place in knob_places(after, variant).items():
        if place.literals or knob not in old or old[knob].value == place.value:
            continue
        if place.in_flags:
            lines = _definitions(workspace, knob, old[knob].value) or ["the build's flags"]
        else:
            origins = knob_origins(after, variant, knob, searching(patched, after.contract.build.include))
            lines = [origin.place for origin in origins if origin.values != (place.value,)]
        if lines:
            listed = ", ".join(list(dict.fromkeys(lines))[:_MOST_LINES])
            sentences.append(
                f"the repository sets {knob} where qx cannot change it. Set it to {place.value} at {listed}"
            )
    return sentences


def _definitions(workspace: Workspace, macro: str, value: int) -> list[str]:
    return [
        f"{path}:{number}"
        for path in files_matching(workspace.root, macro, _BUILD_FILES)
        for number, line in enumerate(read_or_skip(workspace, path).split("\n"), 1)
        if re.search(rf"(\b|-D){macro}\W+{value}\b", line)
    ]
