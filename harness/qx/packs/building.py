# SPDX-License-Identifier: MIT
"""`qx build`: compiling every setting ahead, for a target that need not be here."""

import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import read_text, write_atomic
from qx.base.limits import PATCH_BYTES
from qx.base.overwriting import require_replaceable
from qx.base.progress import Progress
from qx.contract.devices.device_classes import classes_running
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.builder import BuildFailure
from qx.device.builds.compiler import check_flags
from qx.device.builds.units import Unit, make_unit
from qx.device.session import make_builder, make_compiler, scratch_folder
from qx.device.worker import build_worker
from qx.packs.archive import IS_PACK, archive_of
from qx.packs.contents import PackContents
from qx.propose.patches.candidates import from_diff
from qx.record.backlog import reader

MOST_SETTINGS = 5000
MOST_COMBINATIONS = 1_000_000


@dataclass(frozen=True)
class BuildSummary:
    target: str
    built: int
    failures: dict[str, str]
    """The first diagnostic of each source that has failed settings."""
    failed: int


def build_ahead(
    workspace: Workspace,
    names: Sequence[str],
    patch_files: Sequence[Path],
    target: str,
    pack: Path | None,
    progress: Progress,
    with_uncommitted: bool = False,
) -> BuildSummary:
    """Every setting of these kernels, as they are and under each of the backlog's patches and `patch_files`."""
    kernels = [workspace.kernel(name) for name in names or workspace.kernel_names()]
    patches = [from_diff(workspace, read_text(path, PATCH_BYTES), str(path)) for path in patch_files]
    diffs = []
    for path in _backlog_patches(workspace):
        try:
            patches.append(from_diff(workspace, workspace.read(path) or "", path))
            diffs.append(path)
        except BadInput as error:
            progress.note(f"Left out: {error}")
    states = [workspace, *map(workspace.patched, patches)]
    groups = [_units(state.kernel(kernel.name), target) for state in states for kernel in kernels]
    files = {}
    if pack:
        require_replaceable(pack, workspace.root, "a pack", IS_PACK)
        contents = PackContents(workspace, with_uncommitted)
        # A patch may include a header that is here already, and that no variant uses yet.
        headers = {path for group in groups for unit in group for path, _ in unit.options.headers}
        files = contents.files([*diffs, *contents.code([kernel.name for kernel in kernels], headers)])
    with scratch_folder(workspace) as scratch:
        compiler = make_compiler(workspace, scratch, portable=bool(pack)).for_target(target)
        worker, builder = build_worker(compiler, progress), make_builder(workspace, compiler)
        built = builder.build(*groups, progress=progress)
    if pack:
        write_atomic(pack, archive_of(files, workspace, builder, worker, built))
    failed = {unit: result for unit, result in built.items() if isinstance(result, BuildFailure)}
    failures = {unit.path: failure.diagnostic for unit, failure in reversed(failed.items())}
    return BuildSummary(compiler.target, len(built) - len(failed), failures, len(failed))


def _backlog_patches(workspace: Workspace) -> list[str]:
    if not (workspace.root / reader.PATH).exists():
        return []
    backlog = reader.read_backlog(workspace.root)
    families = filter(None, [*backlog.families, backlog.cleanup])
    steps = " ; ".join(f"{step.action} {step.argument}" for family in families for step in family.steps)
    named = re.findall(r"\bpatch:? (.+?)(?=[,.]? (?:;|and |then )| ?(?:->|=>|→|&&|\+) |[,.] |$)", steps, re.IGNORECASE)
    return [path for path in dict.fromkeys(named) if os.path.isfile(workspace.root / path)]  # noqa: PTH113 (may be prose)


def _units(kernel: Kernel, target: str) -> list[Unit]:
    contract, settings = kernel.contract, []
    check_flags(contract.build.flags, kernel.contract_path)
    # What the target alone tells about its devices. Constraints on anything else are decided there.
    classes = classes_running(target)
    known = classes[0].known_limits if len(classes) == 1 else {}
    for name, variant in contract.variants.items():
        combinations = itertools.islice(itertools.product(*variant.knobs.values()), MOST_COMBINATIONS)
        knob_values = (dict(zip(variant.knobs, values, strict=True)) for values in combinations)
        allowed = list(
            itertools.islice((knobs for knobs in knob_values if variant.permits({**known, **knobs})), MOST_SETTINGS + 1)
        )
        if len(allowed) > MOST_SETTINGS or math.prod(map(len, variant.knobs.values())) > MOST_COMBINATIONS:
            raise BadInput(
                f"{kernel.contract_path}: {name} has more settings than the limit of {MOST_SETTINGS} that are built "
                "ahead. List fewer values, or tune it where there is a compiler."
            )
        settings += [Setting(variant=name, knobs=knobs) for knobs in ({}, *allowed)]
    return [make_unit(kernel, setting, dtype) for setting in settings for dtype in contract.dtypes]
