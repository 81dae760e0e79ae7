# SPDX-License-Identifier: MIT
"""Memory, disk, open files and the loop's own time over 1,000 experiments of one real `qx run` with a scripted model.

python benchmarks/long_night.py [--experiments 1000] [--compile-every 100]

Every draft is a new source. Most hold inline assembly, which the judge refuses without a compile; the others are
compiled, gated and timed, and lose. So families die, the findings grow, and the advisor refills the beam.
The loop's time is the CPU time of qx's own process for one experiment, as a median.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from model_runs import conclude, make_workspace, run_command

# isort: split
from beam.beams import family
from model_support import LoopbackApi, Response, completion
from scripted_model import advice_reply, variant_reply
from support import with_repeats

ROWS = 5


def scripted_reply(request: dict, number: int, root: Path, is_compiled: bool) -> Response:
    if "families" in request["response_format"]["json_schema"]["schema"]["properties"]:
        return completion(json.dumps(advice_reply(f"Idea number {number}", "scale")))
    addition = f"constexpr int kDraft = {number};" if is_compiled else f'void draft_{number}() {{ asm("nop"); }}'
    reply = variant_reply(f"{with_repeats(root, 32)}{addition}\n", title=f"Draft number {number}")
    return completion(json.dumps(reply))


def samples(process: psutil.Popen, root: Path, experiments: int) -> Iterator[dict[str, float]]:
    """One for every ten experiments or so."""
    counted, cpu_s = 0, 0.0
    while counted < experiments and process.poll() is None:
        time.sleep(0.2)
        count = sum(1 for _ in root.glob("perf/results/*/*/experiments/*.json"))
        if count >= min(counted + 10, experiments):
            used_s = sum(process.cpu_times()[:2])
            yield {
                "experiments": count,
                "loop_ms": 1e3 * (used_s - cpu_s) / (count - counted),
                "memory_mb": process.memory_info().rss / 1e6,
                "open_files": process.num_fds(),
                "threads": process.num_threads(),
                "build_mb": int(subprocess.run(["du", "-sk", root / "build"], capture_output=True).stdout.split()[0])
                / 1e3,
            }
            counted, cpu_s = count, used_s


def summary(window: list[dict[str, float]]) -> dict[str, float]:
    medians = {name: round(median(sample[name] for sample in window), 1) for name in window[0]}
    return medians | {"experiments": window[-1]["experiments"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1000)
    parser.add_argument("--compile-every", type=int, default=100, help="in calls of the model")
    arguments, calls, server = parser.parse_args(), itertools.count(), LoopbackApi()

    def answer(request: dict) -> Response:
        number = next(calls)
        return scripted_reply(request, number, root, number % arguments.compile_every == 0)

    server.responses = [answer]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        root = make_workspace(Path(folder), [family("First")], provider="openai", base_url=server.url, max_repairs=0)
        (root / "build/qx").unlink()  # The tests' shared cache would hide this run's binaries.
        process = psutil.Popen(run_command(root), stdout=output, stderr=subprocess.DEVNULL)
        try:
            taken = list(samples(process, root, arguments.experiments))
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()
        output.seek(0)
        document = json.load(output)

    size = max(1, -(-len(taken) // ROWS))
    rows = [summary(taken[at : at + size]) for at in range(0, len(taken), size)]
    for row in rows:
        print(json.dumps(row))
    figures = {
        "experiments": Counter(f"{each['verdict']} {each['reason']}" for each in document["experiments"]),
        "largest_request_bytes": max((int(each.headers["content-length"]) for each in server.requests), default=0),
        "ending": document["explanation"],
    }
    conclude(figures, {"it lasted": len(document["experiments"]) >= arguments.experiments})


if __name__ == "__main__":
    main()
