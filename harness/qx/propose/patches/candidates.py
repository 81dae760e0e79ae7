# SPDX-License-Identifier: MIT
"""Building candidates: from a diff, from a source, from a setting, and from other candidates."""

import difflib
import itertools
import os.path
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qx.base.errors import BadInput
from qx.base.files import without_bom
from qx.base.limits import MIB, PATCH_BYTES, PATCH_FILES
from qx.base.yaml_edits import NotEditable, assign
from qx.contract.devices.device import Device
from qx.contract.kernels.formula import names_in
from qx.contract.kernels.knobs import knob_places
from qx.contract.kernels.routes import Route, RouteRule, Setting
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Kernel, Workspace
from qx.propose.patches import diffs
from qx.propose.patches.knobs import own_tunables, with_values

Knobs = Mapping[str, Sequence[int]]


def from_diff(workspace: Workspace, text: str, name: str) -> Patch:
    """`name` is the diff's, for messages. A path outside the workspace stays in the patch, unread, for the judge."""
    if len(text.encode()) > PATCH_BYTES:
        raise BadInput(f"{name}: larger than the limit of {PATCH_BYTES // MIB} MiB. Split the patch.")
    files = diffs.parse(text, name)
    if len(files) > PATCH_FILES:
        raise BadInput(f"{name}: changes more than the limit of {PATCH_FILES} files. Split the patch.")
    patch = Patch()
    for file in files:
        patch = then(patch, _file_patch(workspace.patched(patch), file, name))
    if not patch.files:
        raise BadInput(f"{name}: changes nothing. Give a patch that edits a variant, a route or a variant's entry.")
    return patch


def _file_patch(workspace: Workspace, file: diffs.FileDiff, name: str) -> Patch:
    spelled = [path for path in (file.new, file.old) if path]
    if not spelled or any("\0" in path or len(path) > 1024 for path in spelled):
        raise BadInput(f"{name}:{file.line}: names no usable file. Make the patch again with `git diff`.")
    target, source = (spelled[0], spelled[-1]) if file.moved else (_locate(workspace, spelled),) * 2
    if outside := [path for path in (target, source) if not _is_inside(workspace, path)]:
        added = "".join(f"{line}\n" for hunk in file.hunks for line in hunk.side(" +"))
        return Patch(files=[FileChange(path=outside[0], before=None, after=added)])
    before = workspace.read(source)
    creates = not file.moved and not any(hunk.side(" -") or hunk.start for hunk in file.hunks)
    if before is None and not creates:
        raise BadInput(f"{name}:{file.line}: {source} does not exist. Give paths relative to the workspace's root.")
    if (file.old is None or file.moved) and workspace.read(target) is not None:
        raise BadInput(f"{name}:{file.line}: would create {target}, which exists already. Choose another name.")
    after = diffs.apply(file.hunks, before or "", source, name)
    if file.new is None and without_bom(after):
        raise BadInput(f"{name}:{file.line}: would delete {source}, which has changed since. Make the patch again.")
    removed = {source: None} if file.moved == "rename" else {}
    return workspace.patch_to({**removed, target: None if file.new is None else after})


def _locate(workspace: Workspace, spelled: list[str]) -> str:
    """The file that a header means, with or without a leading folder such as git's a/ and b/."""
    paths = []
    # `diff -u plain.cpp faster.cpp` means its first file; `diff -u plain.cpp.orig plain.cpp` its second.
    for path in spelled if spelled[-1].startswith(spelled[0]) else reversed(spelled):
        stripped = path.partition("/")[2] or path
        if path.startswith("/"):
            paths.append(posixpath.relpath(path, workspace.root) if _is_inside(workspace, path) else path)
        else:
            paths += [stripped] if path.startswith(("a/", "b/")) else [path] if path[0] == "." else [path, stripped]
    paths = [posixpath.normpath(path) for path in paths]
    inside = [path for path in paths if _is_inside(workspace, path)]
    on_disk = [path for path in inside if os.path.isfile(workspace.root / path)]  # noqa: PTH113
    existing = [path for path in inside if path in workspace.overlay or path in on_disk]
    rooted = [path for path in inside if os.path.isdir(workspace.root / path.partition("/")[0])]  # noqa: PTH112
    return [*existing, *rooted, *paths][0]


def _is_inside(workspace: Workspace, path: str) -> bool:
    parts = path.split("/")
    usable = ".git" not in parts and max(len(part.encode()) for part in parts) < 256
    return usable and (workspace.root / path).resolve().is_relative_to(workspace.root.resolve())


def from_source(
    kernel: Kernel,
    device: Device,
    name: str,
    source: str,
    knobs: Knobs | None = None,
    constraints: Sequence[str] = (),
    requires: Sequence[str] = (),
) -> Patch:
    """A new variant, named by `free_name`, routed for all shapes. Without routes it replaces the default's source.

    Without `knobs`, the source's own constants become its knobs.
    """
    if knobs is None:
        own = own_tunables(kernel, device, source)
        knobs, constraints = own.knobs, _union(constraints, own.constraints)
    if not kernel.contract.routed:
        return _replace_default(kernel, source, knobs, constraints, requires)
    fields = {"knobs": _listed(knobs), "constraints": list(constraints), "requires": list(requires)}
    added = with_variant(kernel, name, source, **{key: value for key, value in fields.items() if value})
    grown = kernel.workspace.patched(added).kernel(kernel.name)
    return then(added, routed_to(grown, device, Setting(variant=free_name(kernel, name))))


def free_name(kernel: Kernel, wanted: str) -> str:
    """`wanted` as an identifier, numbered if a variant or a file has that name already."""
    stem = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")[:56]
    stem = stem if stem[:1].isalpha() else f"variant_{stem[:48]}".rstrip("_")
    files = kernel.workspace.list_folder(f"{kernel.folder}/variants", ".cpp")
    taken = {name.lower() for name in (*kernel.contract.variants, *(posixpath.basename(path)[:-4] for path in files))}
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken)


def with_variant(kernel: Kernel, name: str, source: str, **fields: Any) -> Patch:
    """A new variant's source, and its entry in kernel.yaml with `fields`. No route leads to it."""
    name = free_name(kernel, name)
    entry = {"source": f"variants/{name}.cpp", **fields}
    text = kernel.workspace.read(kernel.contract_path) or ""
    if kernel.contract.variants:
        text = assign(text, ["variants", name], entry)
    else:
        text = assign(assign(text, ["default"], name), ["variants"], {name: entry})
    return _checked(kernel, {f"{kernel.folder}/variants/{name}.cpp": source, kernel.contract_path: text})


def _replace_default(
    kernel: Kernel, source: str, knobs: Knobs, constraints: Sequence[str], requires: Sequence[str]
) -> Patch:
    name = kernel.contract.default
    variant = kernel.contract.variants[name]
    replaced = kernel.workspace.patched(kernel.workspace.patch_to({kernel.source_path(name): source}))
    gone = variant.knobs.keys() - knob_places(replace(kernel, workspace=replaced), name).keys()
    text = _edit_variant(
        kernel,
        name,
        knobs={knob: values for knob, values in variant.knobs.items() if knob not in gone} | _listed(knobs),
        constraints=_union([rule for rule in variant.constraints if not names_in(rule) & gone], constraints),
        requires=_union(variant.requires, requires),
    )
    return _checked(kernel, {kernel.source_path(name): source, kernel.contract_path: text})


def with_knobs(kernel: Kernel, variant: str, knobs: Knobs, constraints: Sequence[str] = ()) -> Patch:
    """Declares knobs and constraints in kernel.yaml, beside those that the variant has."""
    declared = kernel.contract.variants[variant]
    text = _edit_variant(
        kernel, variant, knobs=declared.knobs | _listed(knobs), constraints=_union(declared.constraints, constraints)
    )
    return _checked(kernel, {kernel.contract_path: text})


def _listed(knobs: Knobs) -> dict[str, list[int]]:
    return {name: list(values) for name, values in knobs.items()}


def _union(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def _edit_variant(kernel: Kernel, variant: str, **fields: Any) -> str:
    text = kernel.workspace.read(kernel.contract_path) or ""
    for key, value in fields.items():
        if value != getattr(kernel.contract.variants[variant], key):
            try:
                text = assign(text, ["variants", variant, key], value)
            except NotEditable as error:
                problem = f"cannot edit `{key}` of {variant}, which shares a YAML anchor. Write its entry out in full"
                raise BadInput(f"{kernel.contract_path}: {problem}.") from error
    return text


def _checked(kernel: Kernel, contents: Mapping[str, str]) -> Patch:
    patch = kernel.workspace.patch_to(contents)
    kernel.workspace.patched(patch).kernel(kernel.name)
    return patch


def routed_to(kernel: Kernel, device: Device, setting: Setting) -> Patch:
    """Makes `setting` serve every shape that its constraints allow. Without routes, that is an edit of the source."""
    if not kernel.contract.routed:
        sources, lists = with_values(kernel, setting)
        contract = _edit_variant(kernel, setting.variant, knobs=lists)
        return kernel.workspace.patch_to(sources | {kernel.contract_path: contract})
    return with_rules_first(kernel, device, [RouteRule(variant=setting.variant, knobs=setting.knobs)])


def with_rules_first(kernel: Kernel, device: Device, rules: Sequence[RouteRule]) -> Patch:
    """This device's route with `rules` ahead of those in force, less the ones that can no longer be reached."""
    kept: list[RouteRule] = []
    for rule in [*rules, *kernel.routing(device).route.rules]:
        if not any(_hides(kernel, device, earlier, rule) for earlier in kept):
            kept.append(rule)
    route = Route(device=device.name, architecture=device.architecture, device_class=device.device_class, rules=kept)
    return kernel.workspace.patch_to({kernel.route_path(device): route.to_yaml()})


def _hides(kernel: Kernel, device: Device, earlier: RouteRule, later: RouteRule) -> bool:
    contract, setting = kernel.contract, kernel.complete(earlier.setting)
    variant, known = contract.variants[earlier.variant], {**device.formula_values(), **setting.knobs}
    needs_no_shape = all(names_in(rule) <= known.keys() for rule in variant.constraints)
    always_permitted = needs_no_shape and variant.permits(known) and not device.lacks(variant.requires)
    return (
        (always_permitted or setting == kernel.complete(later.setting))
        and set(later.dtypes or contract.dtypes) <= set(earlier.dtypes or contract.dtypes)
        and all(
            name in later.shape
            and sizes.holds(later.shape[name].min or 0)
            and sizes.holds(later.shape[name].max or 1 << 63)
            for name, sizes in earlier.shape.items()
        )
    )


def then(first: Patch, second: Patch) -> Patch:
    """Both as one, where `second` was made against the files as `first` leaves them."""
    before = {change.path: change.before for change in (*second.files, *first.files)}
    after = {**first.after, **second.after}
    changed = [path for path in after if before[path] != after[path]]
    return Patch(files=[FileChange(path=path, before=before[path], after=after[path]) for path in changed])


def merge(first: Patch, second: Patch) -> Patch | None:
    """Both as one, where they were made against the same files. None if they change the same lines differently."""
    merged = {change.path: change for change in first.files}
    for change in second.files:
        other = merged.setdefault(change.path, change)
        if other == change:
            continue
        if other.before != change.before or change.before is None or change.after is None or other.after is None:
            return None
        if (after := _merge_lines(change.before, other.after, change.after)) is None:
            return None
        merged[change.path] = FileChange(path=change.path, before=change.before, after=after)
    return Patch(files=list(merged.values()))


def _merge_lines(base: str, *versions: str) -> str | None:
    """Unlike git's merge, this accepts edits of neighbouring lines, as two knobs usually are."""
    old = diffs.split_lines(base)
    edits = {
        (start, end, "".join(new[new_start:new_end]))
        for new in map(diffs.split_lines, versions)
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    }
    merged, last = "", (-1, 0)
    for start, end, text in sorted(edits):
        if start < last[1] or (start, end) == last:
            return None
        merged += "".join(old[last[1] : start]) + text
        last = (start, end)
    return merged + "".join(old[last[1] :])
