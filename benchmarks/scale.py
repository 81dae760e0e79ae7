# SPDX-License-Identifier: MIT
"""A SIMULATION: how busy the real planner, dispatcher and recorder keep many devices.

No device runs and Ray is not started. Each experiment takes the duration, verdict and size of a real record, drawn from
a workspace or from a file of `qx pack results`. The driver's work is real, and is counted by its own CPU time and that
of git. Ray's transport, compiles beyond those in the records, and models are not simulated.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from qx.beam.state import BeamInputs
from qx.contract.records.experiment import Experiment
from qx.experiment.jobs import ProfileJob
from qx.fleet import scheduler
from qx.fleet.snapshots import Snapshots
from qx.loop import phases
from qx.loop.phases import Watcher
from qx.packs.results import read_results
from qx.record.recorder import Recorder
from qx.record.store import Store

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from beam.beams import family, write_backlog
from simulated_fleet import SimulatedFleet, SimulatedRunner, copy_kernel, work
from support import commit_all, make_planted

STEPS = 6
FAMILIES_PER_KERNEL = 2
FAMILIES_PER_DEVICE = 1.5
PHASES = {
    "writing the record and the documents": [(Recorder, "record")],
    "reading the backlog and the contracts again": [(BeamInputs, "read")],
    "planning over all families": [(phases, "survey"), (scheduler, "plan_several"), (phases, "conclude")],
    "checking the workspace for changes to send": [(Snapshots, "take")],
}


class Enough(Exception):
    pass


def driver_seconds() -> float:
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


def make_workspace(root: Path, families: int, device: str) -> None:
    make_planted(root)
    (root / "qx.yaml").write_text(json.dumps({"targets": [device]}))
    variants = [f"v{number}" for number in range(STEPS * FAMILIES_PER_KERNEL)]
    beam = []
    for number in range(families):
        kernel, place = divmod(number, FAMILIES_PER_KERNEL)
        if not place:
            copy_kernel(root, f"k{kernel}", variants)
        steps = "; ".join(f"tune {name}" for name in variants[place::FAMILIES_PER_KERNEL])
        beam.append(family(f"Idea {number}", steps, f"k{kernel}"))
    write_backlog(root, *beam)
    commit_all(root)


def timed(function, spent: Counter, phase: str):
    def wrapper(*arguments, **options):
        started = driver_seconds()
        try:
            return function(*arguments, **options)
        finally:
            spent[phase] += driver_seconds() - started

    return wrapper


def simulate(root: Path, real: list[Experiment], devices: int, families: int, experiments: int) -> dict[str, object]:
    rng, environment, spent, recorded_at = random.Random(0), real[0].environment, Counter(), []
    judged = [each for each in real if each.comparison]

    def outcome(runner, job):
        if getattr(job, "variants", None):
            return rng.choice(real)
        # A second measurement or a profile takes as long as a verdict without its search.
        like = rng.choice(judged)
        fields = {"seconds": like.seconds - (like.search.seconds if like.search else 0), "search": None}
        if isinstance(job, ProfileJob):
            fields |= {"verdict": "RECORDED", "reason": "profile", "speedup": None, "comparison": None}
        return like.model_copy(update=fields)

    def on_record(experiment):
        if not recorded_at:
            spent.clear()
        recorded_at.append((fleet.now, driver_seconds()))
        if len(recorded_at) > experiments:
            raise Enough

    make_workspace(root, families, environment.device.name)
    fleet = SimulatedFleet(
        [SimulatedRunner(root, f"n{at}", environment, outcome) for at in range(devices)], driver_seconds
    )
    with ExitStack() as stack, suppress(Enough):
        for phase, places in PHASES.items():
            for owner, name in places:
                stack.enter_context(patch.object(owner, name, timed(getattr(owner, name), spent, phase)))
        fleet.snapshot = Snapshots(root).take
        work(root, fleet, Watcher(on_record=on_record))
    # The first wave starts on idle devices, which would flatter the driver, so the last half of the time counts.
    end, count = recorded_at[-1][0], len(recorded_at) - 1
    busy = sum(max(0, min(stop, end) - max(start, end / 2)) for start, stop in fleet.spans)
    each_s = (recorded_at[-1][1] - recorded_at[0][1]) / count
    driver_busy = each_s * count / (end - recorded_at[0][0])
    if families < devices:
        bottleneck = "too few families"
    else:
        bottleneck = f"the driver, mostly {spent.most_common(1)[0][0]}" if driver_busy > 0.9 else "the devices"
    return {
        "devices": devices,
        "families": families,
        "experiments": count,
        "devices_busy": round(busy / (devices * end / 2), 3),
        "driver_busy": round(driver_busy, 2),
        "driver_ms_per_experiment": round(1e3 * each_s),
        "of_which_ms": {phase: round(1e3 * seconds / count) for phase, seconds in spent.most_common()},
        "bottleneck": bottleneck,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="a workspace, or a file written by `qx pack results`")
    parser.add_argument("--devices", type=int, nargs="+", default=[8, 64, 512])
    parser.add_argument("--families", type=int, help=f"default: {FAMILIES_PER_DEVICE} for each device")
    parser.add_argument("--experiments", type=int, help="default: 5 for each device, or 60 beyond 128 devices")
    arguments = parser.parse_args()
    source = arguments.records
    records = Store(source).experiments() if source.is_dir() else read_results(source)
    real = [each for each in records if each.step and each.environment and (each.search or each.comparison)]
    real = [each for each in real if each.device == real[-1].device]
    if not any(each.comparison for each in real):
        parser.error(f"{source} holds no timed experiment of a run. Make some with `qx run --beam`.")
    basis = {"device": real[0].device, "records": len(real), "mean_s": round(mean(each.seconds for each in real), 1)}
    print(json.dumps({"simulation": "no device ran; durations are drawn from real records", **basis}))
    for devices in arguments.devices:
        families = arguments.families or round(FAMILIES_PER_DEVICE * devices)
        experiments = arguments.experiments or (5 * min(devices, families) if devices <= 128 else 60)
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(simulate(Path(folder) / "workspace", real, devices, families, experiments)), flush=True)


if __name__ == "__main__":
    main()
