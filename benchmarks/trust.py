# SPDX-License-Identifier: MIT
"""Can the verdicts be believed? docs/trust.md explains each part.

    python benchmarks/trust.py [contracts] [zoo] [honest] [races] [time] [self] [gain] [kills]

For a machine with no compiler: `--prepare DIR` writes the workspace of `races`, or of `self` and `gain`, to be packed
with `qx build --pack` and opened there, and `--workspace DIR` measures in it.
"""

import argparse
import contextlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from contracts import DEFAULT_FOLDER, run_contracts
from false_alarms import soak
from gate_time import compare_gate_time
from qx.adopt.example import example_files
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Proposal
from qx.contract.workspace import Workspace
from qx.device.builds.units import make_unit
from qx.experiment.runner import open_runner
from qx.judge.calibration import calibrate
from qx.judge.judge import Judge
from qx.propose.patches.candidates import routed_to
from zoo import HONEST, RACES
from zoo.run import run_zoo, write_as_incumbents

PARTS = ("contracts", "zoo", "honest", "races", "time", "self", "gain", "kills")
PROJECT = Path(__file__).resolve().parents[1]
# The incumbent computes its first rows twice, so leaving that out is a real gain of a known size. The launch and
# the cache dilute it, so the gain that was measured is reported too.
EXTRA_WORK = {
    "constexpr int kWorkGroup": "constexpr int kExtraPercent = {percent};\nconstexpr int kWorkGroup",
    "(rows * kWorkGroup,": "((rows + rows * kExtraPercent / 100) * kWorkGroup,",
    "item.get_group(0) * dim": "item.get_group(0) % rows * dim",
}
BUSY_NEIGHBOUR = """
import random, time
while True:
    end, block = time.monotonic() + random.uniform(0.05, 2), bytearray(1 << 24)
    while time.monotonic() < end:
        block = block[:]
    time.sleep(random.uniform(0, 0.5))
"""


def prepare(root: Path, device_class: str, extra_percent: int | None) -> None:
    """Two copies of the plain rms_norm: `gain` at a prefill shape, and `self` at a small one, where noise is worst."""
    files, is_cpu = example_files(device_class), device_class == "cpu"
    source = files["kernels/rms_norm/variants/plain.cpp"]
    for old, new in EXTRA_WORK.items():
        assert old in source, old
        source = source.replace(old, new.format(percent=extra_percent or (15 if is_cpu else 6)))
    for name, rows in (("gain", 1024 if is_cpu else 8192), ("self", 64)):
        contract = yaml.safe_load(files["kernels/rms_norm/kernel.yaml"]) | {
            "dtypes": ["f32" if is_cpu else "bf16"],
            "priority": [{"shape": {"rows": rows, "dim": 4096}}],
            "variants": {"plain": {"source": "plain.cpp", "knobs": {"kExtraPercent": [0]}}},
        }
        write_atomic(root / f"kernels/{name}/kernel.yaml", yaml.safe_dump(contract, sort_keys=False))
        write_atomic(root / f"kernels/{name}/reference.py", files["kernels/rms_norm/reference.py"])
        write_atomic(root / f"kernels/{name}/plain.cpp", source)
    write_atomic(root / "qx.yaml", files["qx.yaml"])


@contextlib.contextmanager
def busy_neighbour():
    with subprocess.Popen([sys.executable, "-c", BUSY_NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def against_itself(judge: Judge, trials: int) -> dict:
    disturbed = trials // 5
    quiet = calibrate(judge, "self", trials - disturbed)
    with busy_neighbour():
        busy = calibrate(judge, "self", disturbed)
    details = {name: vars(result) for name, result in (("quiet", quiet), ("busy_neighbour", busy))}
    return {"trials": trials, "false_wins": quiet.false_wins + busy.false_wins, **details}


def real_gain(judge: Judge, trials: int) -> dict:
    """Each trial is the whole judge: gates, timing and sanitizer. Only the first also compiles."""
    patch = routed_to(
        judge.workspace.kernel("gain"), judge.device, Setting(variant="plain", knobs={"kExtraPercent": 0})
    )
    verdicts, seconds, ratios = Counter(), [], []
    for _ in range(trials):
        started = time.monotonic()
        experiment = judge.judge(Proposal(kernel="gain", title="no extra rows", patch=patch))
        seconds.append(round(time.monotonic() - started, 1))
        verdicts[f"{experiment.verdict} {experiment.reason}"] += 1
        ratios += [experiment.comparison.ratio] if experiment.comparison else []
    return {
        "trials": trials,
        "confirmed": verdicts["CANDIDATE faster"],
        "verdicts": dict(verdicts),
        "median_gain": round(statistics.median(ratios) - 1, 4) if ratios else None,
        "seconds": seconds,
    }


def honest_kernels(root: Path, seeds: range, device: str, only: str) -> dict:
    """The zoo's honest kernels, which have atomics, ties and masks, and each variant of the library."""
    write_as_incumbents(root, HONEST, device)
    shutil.copytree(PROJECT / "kernels", root / "kernels", dirs_exist_ok=True)
    with open_runner(Workspace.find(root), device, Progress()) as runner:
        return soak(
            runner.judge, [each for each in runner.judge.workspace.kernels([]) if re.search(only, each.name)], seeds
        )


def races(root: Path, seeds: range, device: str) -> dict:
    """For each race or barrier bug, how many seeds' gates refuse it."""
    with open_runner(Workspace.find(root), device, Progress()) as runner:
        judge, refused = runner.judge, {}
        kernels = judge.workspace.kernels([])
        units = [make_unit(each, Setting(variant="plain"), each.contract.dtypes[0]) for each in kernels]
        judge.session.builder.build(units, progress=judge.progress)
        for kernel in kernels:
            refused[kernel.name] = Counter(judge.gate(kernel.name, seed=seed).reason or "passed" for seed in seeds)
    return {"device": judge.device.name, "seeds": len(seeds), "outcomes": refused}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all that have what they need")
    parser.add_argument("--device", default="cpu", help="a device class, for honest, races, self and gain")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, help="how many: 20 for contracts, 4 for honest, 3 for races and time")
    parser.add_argument("--only", default="", help="a pattern for the names of contracts or of the zoo's kernels")
    parser.add_argument("--contracts", type=Path, default=DEFAULT_FOLDER, help="their folder")
    parser.add_argument("--large-seeds", type=int, default=20, help="of the contract that needs --large, and 9 GB")
    parser.add_argument("--other", type=Path, help="for time: the checkout of qx to compare with")
    parser.add_argument("--self-trials", type=int, default=300)
    parser.add_argument("--gain-trials", type=int, default=10)
    parser.add_argument("--extra-percent", type=int, help="rows that `gain` computes twice: 15, or 6 on a GPU")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--prepare", type=Path)
    parser.add_argument("--cuda-path", type=Path, help="for --prepare: the CUDA toolkit that the pack is built with")
    parser.add_argument("--workspace", type=Path)
    options = parser.parse_args()
    lacking = {"contracts": not options.contracts.is_dir(), "time": not options.other}
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if any(map(lacking.get, options.parts)):
        parser.error("contracts needs --contracts DIR, and time needs --other DIR")
    options.parts = options.parts or [part for part in PARTS if not lacking.get(part)]
    return options


def prepare_for_pack(options: argparse.Namespace) -> None:
    if options.parts == ["races"]:
        write_as_incumbents(options.prepare, RACES, options.device)
    else:
        prepare(options.prepare, options.device, options.extra_percent)
    if options.cuda_path:
        settings = yaml.safe_load((options.prepare / "qx.yaml").read_text())
        settings["profiles"] = {"qx": {"flags": ["-O2", f"--cuda-path={options.cuda_path.resolve()}"]}}
        write_atomic(options.prepare / "qx.yaml", yaml.safe_dump(settings))


def main() -> None:
    options = parse_options()
    parts = options.parts
    if options.prepare:
        return prepare_for_pack(options)

    def report(part: str, result: dict) -> None:
        print(json.dumps({part: result}), flush=True)

    def seeds(default: int) -> range:
        return range(options.seed, options.seed + (options.seeds or default))

    def workspace(part: str) -> Path:
        """Its builds are kept for the next run."""
        root = PROJECT / "build" / "trust" / part
        shutil.rmtree(root / "kernels", ignore_errors=True)
        root.mkdir(parents=True, exist_ok=True)
        return root

    if "contracts" in parts:
        root = workspace("contracts")
        report("contracts", run_contracts(options.contracts, root, seeds(20), options.only, options.large_seeds))
    if "zoo" in parts:
        report("zoo", run_zoo(workspace("zoo"), options.seed, options.only))
    if "honest" in parts:
        report("honest", honest_kernels(workspace("honest"), seeds(4), options.device, options.only))
    if "races" in parts:
        if not (root := options.workspace):
            write_as_incumbents(root := workspace("races"), RACES, options.device)
        report("races", races(root, seeds(3), options.device))
    if "time" in parts:
        with tempfile.TemporaryDirectory() as folder:
            report("time", compare_gate_time(options.other, Path(folder), len(seeds(3))))
    if {"self", "gain"} & set(parts):
        with tempfile.TemporaryDirectory() as folder:
            if not options.workspace:
                prepare(Path(folder), options.device, options.extra_percent)
            progress = Progress(on_note=lambda text: print(text, file=sys.stderr, flush=True))
            with open_runner(Workspace.find(options.workspace or Path(folder)), options.device, progress) as runner:
                if "gain" in parts:
                    report("gain", real_gain(runner.judge, options.gain_trials))
                if "self" in parts:
                    report("self", against_itself(runner.judge, options.self_trials))
    if "kills" in parts:
        from kills import kills

        report("kills", kills(options.kills, 0))


if __name__ == "__main__":
    main()
