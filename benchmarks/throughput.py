# SPDX-License-Identifier: MIT
"""Settings measured per minute by a tune and by Kernel Tuner: one SYCL kernel, space, shape and machine, no cache."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).parent.parent
KERNEL, VARIANT, ROWS, DIM, EPS = "rms_norm", "sub_group_rows", 1024, 4096, 1e-5
KNOBS = {"kSubGroup": [16, 32], "kRowsPerGroup": list(range(1, 33)), "kUnroll": list(range(1, 9))}
FLAGS = ["-fsycl", "-std=c++20", "-O2", "-w"]

# Kernel Tuner calls this once to check the output and seven times to time it. Only the first call moves data.
HOST_CODE = f"""
#include <chrono>
extern "C" float launch(float* x, float* weight, float* out) {{
  constexpr std::int64_t rows = {ROWS}, dim = {DIM};
  static auto& q = *new sycl::queue(sycl::property::queue::in_order());
  static float* memory = nullptr;
  const bool first = !memory;
  if (first) {{
    memory = sycl::malloc_device<float>(2 * rows * dim + dim, q);
    q.copy(x, memory, rows * dim);
    q.copy(weight, memory + 2 * rows * dim, dim).wait();
  }}
  const auto start = std::chrono::steady_clock::now();
  {KERNEL}<float>(q, memory, memory + 2 * rows * dim, memory + rows * dim, rows, dim, {EPS}f);
  q.wait();
  const std::chrono::duration<float, std::milli> time = std::chrono::steady_clock::now() - start;
  if (first) q.copy(memory + rows * dim, out, rows * dim).wait();
  return time.count();
}}
"""


def make_workspace(root: Path) -> None:
    import yaml

    folder = root / "kernels" / KERNEL
    shutil.copytree(PROJECT / "kernels" / KERNEL, folder, ignore=shutil.ignore_patterns("routes"))
    contract = yaml.safe_load((folder / "kernel.yaml").read_text())
    contract |= {"dtypes": ["f32"], "priority": [{"shape": {"rows": ROWS, "dim": DIM}}], "guards": []}
    contract |= {"default": VARIANT, "variants": {VARIANT: contract["variants"][VARIANT] | {"knobs": KNOBS}}}
    (folder / "kernel.yaml").write_text(yaml.safe_dump(contract, sort_keys=False))
    (root / "qx.yaml").write_text("schema: 1\n")


def rate(settings: int, seconds: float) -> dict:
    return {"settings": settings, "seconds": round(seconds, 1), "per_minute": round(60 * settings / seconds, 1)}


def run_qx(root: Path, device: str | None, seconds: float):
    """The whole tune counts, finals included. The self-test before it does not."""
    from qx.base.progress import Progress
    from qx.contract.workspace import Workspace
    from qx.experiment.runner import open_runner
    from qx.judge.timing.screen import Screen
    from qx.propose.search.tune import tune

    class TimedScreen(Screen):
        compiling_s = 0.0

        def prepare(self, settings, dtypes):
            started = time.monotonic()
            super().prepare(settings, dtypes)
            self.compiling_s += time.monotonic() - started

    workspace, progress = Workspace.find(root), Progress()
    kernel = workspace.kernel(KERNEL)
    with open_runner(workspace, device, progress) as runner:
        started = time.monotonic()
        with TimedScreen(runner.judge, kernel) as screen:
            search = tune(kernel, runner.device, [VARIANT], screen, [], progress, seconds, seed=0).search
        figures = rate(sum(trial.status == "ok" for trial in search.trials), time.monotonic() - started)
    shares = {"own_share": search.choosing_seconds, "compiling_share": screen.compiling_s}
    return figures | {name: round(spent / search.seconds, 3) for name, spent in shares.items()}, runner.device


def run_kernel_tuner(root: Path, selector: str, seconds: float) -> dict:
    """In a process of its own, since the SYCL runtime needs its own libstdc++ loaded before Python's."""
    from qx.device.toolchain import find_toolchain

    toolchain = find_toolchain(None)
    libraries = toolchain.prefix / "lib"
    preload = " ".join(map(str, libraries.glob("libstdc++.so.6")))
    environment = os.environ | {"ONEAPI_DEVICE_SELECTOR": selector, "LD_PRELOAD": preload}
    command = [sys.executable, Path(__file__).resolve(), "--peer", toolchain.compiler, libraries]
    subprocess.run([*command, "--seconds", str(seconds)], cwd=root, env=environment, stdout=sys.stderr, check=True)
    return json.loads((root / "peer.json").read_text())


def be_the_peer(compiler: str, libraries: str, seconds: float) -> None:
    import numpy as np
    from kernel_tuner import tune_kernel

    source = Path(f"kernels/{KERNEL}/variants/{VARIANT}.cpp").read_text()
    source = re.sub(rf"\b({'|'.join(KNOBS)}) = \d+", r"\1 = TUNED_\1", source)
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((ROWS, DIM), np.float32), rng.standard_normal(DIM, np.float32)
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPS) * weight
    started = time.monotonic()
    results, _ = tune_kernel(
        "launch",
        source + HOST_CODE,
        1,
        [x, weight, np.zeros_like(x)],
        {f"TUNED_{name}": values for name, values in KNOBS.items()},
        lang="C",
        compiler=compiler,
        compiler_options=[*FLAGS, f"-Wl,-rpath,{libraries}"],
        answer=[None, None, expected],
        atol=1e-3,
        strategy="random_sample",
        strategy_options={"fraction": 1, "time_limit": seconds},
        block_size_names=["TUNED_kRowsPerGroup"],
        quiet=True,
    )
    measured = sum(isinstance(result.get("time"), float) for result in results)
    Path("peer.json").write_text(json.dumps(rate(measured, time.monotonic() - started)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=90, help="for each side")
    parser.add_argument("--device")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        return be_the_peer(*options.peer, options.seconds)
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(Path(folder))
        ours, device = run_qx(Path(folder), options.device, options.seconds)
        theirs = run_kernel_tuner(Path(folder), device.selector, options.seconds)
    ratio = round(ours["per_minute"] / theirs["per_minute"], 1) if theirs["settings"] else None
    if options.json:
        print(json.dumps({"device": device.name, "qx": ours, "kernel_tuner": theirs, "ratio": ratio}, indent=2))
    else:
        for name, side in (("qx", ours), ("Kernel Tuner", theirs)):
            print(f"{name:14}{side['per_minute']:7} settings a minute ({side['settings']} in {side['seconds']} s)")
        print(f"{ratio}x on {device.name}. The search's own time was {ours['own_share']:.1%} of the tune.")


if __name__ == "__main__":
    main()
