# SPDX-License-Identifier: MIT
"""Rebasing a patch onto files that have changed since it was made."""

import posixpath
from collections.abc import Sequence

from qx.base.errors import BadInput, NeedsPerson
from qx.base.yaml_edits import NotEditable, assign
from qx.base.yamlfile import load_data, load_model
from qx.contract.devices.device import Device
from qx.contract.kernels.routes import Route, RouteRule
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Kernel, Workspace
from qx.propose.patches.candidates import free_name, merge, then, with_knobs, with_rules_first, with_variant


class Conflict(NeedsPerson):
    def __init__(self, paths: list[str], problem: str) -> None:
        super().__init__(problem)
        self.paths = paths


def rebased(workspace: Workspace, patch: Patch, *, undo: bool = False) -> Patch:
    """`patch`, or with `undo` its reverse, against `workspace`. Empty if the change is there already."""
    changes = _whole_files(patch.reversed() if undo else patch)
    return workspace.patch_to({change.path: _content(change, workspace.read(change.path), undo) for change in changes})


def rebased_with_rules(kernel: Kernel, device: Device, patch: Patch) -> Patch | None:
    """Edits merge line by line, and the patch's new rules go ahead of today's route. None where it no longer fits."""
    workspace = kernel.workspace
    route = next((change for change in patch.files if change.path.startswith(f"{kernel.folder}/routes/")), None)
    others = [change for change in _whole_files(patch) if change is not route]
    try:
        edits = workspace.patch_to({change.path: _merged(change, workspace.read(change.path)) for change in others})
    except Conflict:
        edits = None
    if route is None:
        return edits
    old, new = (load_model(Route, text, route.path).rules if text else [] for text in (route.before, route.after))
    rules = [rule for rule in new if rule not in old]
    if not rules:
        return None
    if edits is not None:
        return then(edits, with_rules_first(workspace.patched(edits).kernel(kernel.name), device, rules))
    # Any two new variants meet at one line of kernel.yaml, so this one is entered afresh.
    changed = workspace.patched(patch).kernel(kernel.name)
    rebuilt = {changed.contract_path, *map(changed.source_path, changed.contract.variants)}
    if any(change.path not in rebuilt for change in others):
        return None
    return rerouted(kernel, changed, device, rules, Patch())


def rerouted(kernel: Kernel, changed: Kernel, device: Device, rules: Sequence[RouteRule], patch: Patch) -> Patch | None:
    """`patch`, then `rules` ahead of the kernel's route, with those variants of `changed` that they need."""
    names = {}
    for name in dict.fromkeys(rule.variant for rule in rules):
        now, variant = kernel.workspace.patched(patch).kernel(kernel.name), changed.contract.variants[name]
        if name in now.contract.variants and now.source(name) == changed.source(name):
            names[name] = name
            patch = then(patch, with_knobs(now, name, variant.knobs, variant.constraints))
        elif posixpath.dirname(changed.source_path(name)) == f"{kernel.folder}/variants":
            names[name] = free_name(now, name)
            fields = variant.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
            patch = then(patch, with_variant(now, name, changed.source(name), **fields))
        else:
            # A copy in another folder would lose its relative includes.
            return None
    renamed = [rule.model_copy(update={"variant": names[rule.variant]}) for rule in rules]
    return then(patch, with_rules_first(kernel.workspace.patched(patch).kernel(kernel.name), device, renamed))


def _merged(change: FileChange, today: str | None) -> str | None:
    """The file with both `change` and whatever made it `today`. Raises Conflict where they meet."""
    if today in (change.before, change.after):
        return change.after
    since = FileChange(path=change.path, before=change.before, after=today)
    if both := merge(Patch(files=[change]), Patch(files=[since])):
        return both.after[change.path]
    raise _conflict_in(change.path)


def _conflict_in(path: str) -> Conflict:
    return Conflict([path], f"the same part of {path} has changed since")


def _whole_files(patch: Patch) -> list[FileChange]:
    """A stored record's patch may be abridged, and goes through `whole_patch` first."""
    files = [change for change in patch.files if isinstance(change, FileChange)]
    assert len(files) == len(patch.files)
    return files


def _content(change: FileChange, today: str | None, undo: bool) -> str | None:
    if posixpath.basename(posixpath.dirname(change.path)) == "routes":
        # A route is one decision, and its rules' order matters: it is judged whole against today's, never blended.
        if undo and today not in (change.before, change.after):
            raise _conflict_in(change.path)
        return change.after
    try:
        return _merged(change, today)
    except Conflict:
        if change.path.endswith("/kernel.yaml") and (contract := _with_new_variants(change, today or "")):
            return contract
        raise


def _with_new_variants(change: FileChange, today: str) -> str | None:
    """Any two new variants are entered at the same line of kernel.yaml, yet do not stand in each other's way."""
    try:
        before, after, now = (load_data(text or "", change.path) for text in (change.before, change.after, today))
        added = {name: entry for name, entry in after["variants"].items() if name not in before["variants"]}
        if after != before | {"variants": before["variants"] | added} or added.keys() & now["variants"].keys():
            return None
        for name, entry in added.items():
            today = assign(today, ["variants", name], entry)
    except (BadInput, NotEditable, KeyError, TypeError):
        return None
    return today
