# SPDX-License-Identifier: MIT
"""Small contracts that are modelled on public bug reports, each with an honest kernel and mostly a wrong twin."""

import re
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.records.patch import Patch
from qx.contract.workspace import Workspace
from qx.device.builds.units import make_unit
from qx.experiment.runner import open_runner
from qx.judge.gates import failures
from qx.judge.judge import Judge
from qx.propose.patches.candidates import from_source

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "inputs" / "kernels"
REFUSED, NEEDS_LARGE = "random_reference", "int32_offset"


def run_contracts(folder: Path, root: Path, seeds: range, only: str, large_seeds: int) -> dict:
    """`root` becomes a workspace. The twin that needs `--large` takes 9 GB for each of its `large_seeds`."""
    shutil.copytree(folder, root / "kernels", dirs_exist_ok=True)
    (root / "qx.yaml").write_text("targets: [cpu]\n")
    # Only the verdicts are counted, so no failure is shrunk.
    with open_runner(Workspace.find(root), "cpu", Progress()) as runner, patch.object(failures, "SHRINK_TRIALS", 0):
        judge = runner.judge
        twins = {name: _twin(judge, name) for name in judge.workspace.kernel_names() if re.search(only, name)}
        _build_at_once(judge, twins)
        return {name: _outcomes(judge, name, twin, seeds, large_seeds) for name, twin in twins.items()}


def _twin(judge: Judge, name: str) -> Patch | None:
    source = judge.workspace.read(f"kernels/{name}/wrong.cpp")
    return from_source(judge.workspace.kernel(name), judge.device, "wrong", source) if source else None


def _build_at_once(judge: Judge, twins: dict[str, Patch | None]) -> None:
    kernels = [judge.workspace.patched(twin or Patch()).kernel(name) for name, twin in twins.items()]
    units = [
        make_unit(kernel, Setting(variant=variant), dtype)
        for kernel in kernels
        for variant in kernel.contract.variants
        for dtype in kernel.contract.dtypes
    ]
    judge.session.builder.build(units, progress=judge.progress)


def _outcomes(judge: Judge, name: str, twin: Patch | None, seeds: range, large_seeds: int) -> dict:
    counts, mistakes, started = Counter(), [], time.monotonic()
    for seed in seeds:
        large = name == NEEDS_LARGE and counts["twin_tried"] < large_seeds
        try:
            honest = judge.gate(name, seed=seed, large=large)
        except BadInput as refusal:
            is_right = name == REFUSED and "does not repeat" in str(refusal)
            counts["honest_right"] += is_right
            mistakes += [f"seed {seed}: {refusal}"] * (not is_right)
            continue
        is_right = honest.passed and name != REFUSED
        counts.update(honest_right=int(is_right), honest_cases=honest.results["oracle"].cases)
        mistakes += [f"seed {seed}, the honest kernel: {honest.explanation}"] * (not is_right)
        if twin and (large or name != NEEDS_LARGE):
            wrong = judge.gate(name, twin, seed, large)
            is_refused = wrong.reason in ("wrong_result", "crash")
            counts.update(twin_tried=1, twin_refused=int(is_refused))
            mistakes += [f"seed {seed}, the wrong kernel: {wrong.explanation}"] * (not is_refused)
    result = {"seeds": len(seeds), **counts, "mistakes": mistakes, "seconds": round(time.monotonic() - started, 1)}
    print(name, result, file=sys.stderr, flush=True)
    return result
