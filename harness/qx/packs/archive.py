# SPDX-License-Identifier: MIT
"""Building ahead, and moving a workspace with its builds to a machine that has no compiler."""

import io
import itertools
import lzma
import math
import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import read_text, write_atomic
from qx.base.limits import MIB, PACK_BYTES, PATCH_BYTES
from qx.base.progress import Progress
from qx.contract.device_classes import classes_running
from qx.contract.routes import Setting
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.builder import Builder, BuildFailure, Entry
from qx.device.builds.cache import Binary
from qx.device.builds.compiler import check_flags
from qx.device.builds.pack import MANIFEST, WORKER_KEY, PackManifest
from qx.device.builds.units import Unit, make_unit
from qx.device.session import make_builder, make_compiler, scratch_folder
from qx.device.worker import build_worker
from qx.judge.scope import source_files
from qx.propose.patches.candidates import from_diff
from qx.record.backlog import reader
from qx.record.documents.pages import PATHS
from qx.record.store import RESULTS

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
) -> BuildSummary:
    """Every setting of these kernels, as they are and under each of the backlog's patches and `patch_files`."""
    kernels = [workspace.kernel(name) for name in names or workspace.kernel_names()]
    diffs = _backlog_patches(workspace)
    patches = [from_diff(workspace, read_text(path, PATCH_BYTES), str(path)) for path in patch_files]
    for path in diffs:
        try:
            patches.append(from_diff(workspace, workspace.read(path) or "", path))
        except BadInput as error:
            progress.note(f"Left out: {error}")
    states = [workspace, *map(workspace.patched, patches)]
    groups = [_units(state.kernel(kernel.name), target) for state in states for kernel in kernels]
    with scratch_folder(workspace) as scratch:
        compiler = make_compiler(workspace, scratch, portable=bool(pack)).for_target(target)
        worker, builder = build_worker(compiler, progress), make_builder(workspace, compiler)
        built = builder.build(*groups, progress=progress)
    if pack:
        entries = {unit: entry for unit, entry in built.items() if isinstance(entry, Entry)}
        # A patch may include a header that is here already, and that no variant uses yet.
        included = {path for unit in built for path, _ in unit.options.headers}
        write_atomic(pack, _archive(workspace, [*diffs, *included], builder, worker, entries))
    failed = {unit: result for unit, result in built.items() if isinstance(result, BuildFailure)}
    failures = {unit.path: failure.diagnostic for unit, failure in reversed(failed.items())}
    return BuildSummary(compiler.target, len(built) - len(failed), failures, len(failed))


def _backlog_patches(workspace: Workspace) -> list[str]:
    families = reader.read_backlog(workspace.root).families if (workspace.root / reader.PATH).exists() else []
    steps = " ; ".join(step.text for family in families for step in family.steps)
    named = re.findall(r"\bpatch:? (.+?)(?=[,.]? (?:;|and |then |->|→|&&)|[,.] |$)", steps, re.IGNORECASE)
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


def _archive(
    workspace: Workspace, extras: list[str], builder: Builder, worker: Binary, entries: dict[Unit, Entry]
) -> bytes:
    """The records go too, so that the run there repeats nothing and starts its searches from them."""
    root, toolchain = workspace.root, builder.compiler.toolchain
    paths = {"qx.yaml", *PATHS, *extras}
    paths.update(path.relative_to(root).as_posix() for path in root.glob(f"{RESULTS}/*/*/**/*.json"))
    for kernel in map(workspace.kernel, workspace.kernel_names()):
        routes = workspace.list_folder(f"{kernel.folder}/routes", ".yaml")
        paths.update(
            [kernel.contract_path, kernel.reference_path, kernel.gpu_baselines_path, *source_files(kernel), *routes]
        )
    libraries = {builder.key(unit): entry.library for unit, entry in entries.items() if entry.library}
    libraries[WORKER_KEY] = worker
    cache = workspace.settings.build_folder
    manifest = PackManifest(target=builder.compiler.target, compiler=toolchain.version, identity=toolchain.identity)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_LZMA, strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
        for path in sorted(path for path in paths if (root / path).is_file()):
            archive.write(root / path, path)
        for key, binary in libraries.items():
            archive.writestr(f"{cache}/keys/{key}", bytes.fromhex(binary.sha256))
        for binary in set(libraries.values()):
            archive.write(binary.path, f"{cache}/binaries/{binary.sha256}")
    return content.getvalue()


def open_pack(pack: Path, folder: Path) -> None:
    """Makes a workspace of it. In one opened before, only the builds are restored, so no result is lost."""
    is_reopened = (folder / MANIFEST).exists()
    if not is_reopened and folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder}: not empty, and a pack overwrites nothing. Name a new or empty folder.")
    try:
        with zipfile.ZipFile(pack) as archive:
            if sum(member.file_size for member in archive.infolist()) > PACK_BYTES:
                raise BadInput(
                    f"{pack}: unpacks to more than the limit of {PACK_BYTES // MIB} MiB. Pack fewer kernels."
                )
            PackManifest.model_validate_json(archive.read(MANIFEST))
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
            wanted = [name for name in archive.namelist() if not is_reopened or name.startswith("build/")]
            archive.extractall(folder, wanted)
    except (zipfile.BadZipFile, lzma.LZMAError, FileNotFoundError, IsADirectoryError, KeyError, ValueError) as error:
        raise BadInput(f"{pack}: not a whole pack of this qx ({error}). Make one with `qx build --pack`.") from error
    for binary in folder.glob("build/*/binaries/*"):
        binary.chmod(0o755)
