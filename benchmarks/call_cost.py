# SPDX-License-Identifier: MIT
"""What an operator's call costs on the CPU, today and at an earlier commit. The two take turns, in one run.

python benchmarks/call_cost.py [--against bcf2151] [--rounds 15]

It exits 1 unless a call on one element costs at most a third of what it did. Run it on an idle machine.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parent.parent
KERNEL, TARGET = "rms_norm", 1 / 3
ONE, CALLS = "one element", 100
# The shape, and whether one of torch's parallel operations comes before each call, as it does in a model.
CASES = {
    ONE: ((1, 1), False),
    "1 x 576, after torch": ((1, 576), True),
    "128 x 2048": ((128, 2048), False),
    "128 x 2048, after torch": ((128, 2048), True),
}


def serve(workspace):
    """For each line that it reads: the median cost of each case, in microseconds."""
    import torch

    import qx.torch

    op, other = getattr(qx.torch.load(workspace, [KERNEL]), KERNEL), torch.ones(1 << 18)

    def cost(function, shape, after_torch, calls=CALLS):
        x, weight, samples = torch.ones(shape), torch.ones(shape[1]), []
        for _ in range(calls):
            if after_torch:
                other.neg_()
            started = time.perf_counter()
            function(x, weight, 1e-5)
            samples.append(time.perf_counter() - started)
        return 1e6 * statistics.median(samples)

    first = cost(op, (1, 1), False, calls=1)
    for _ in sys.stdin:
        costs = {name: cost(op, *case) for name, case in CASES.items()}
        torchs = cost(lambda x, weight, _: torch.mul(x, weight), *CASES[ONE])
        print(json.dumps({**costs, "the first call": first, "torch.mul on one element": torchs}), flush=True)


def start(source, workspace, stack):
    command = [sys.executable, "-P", __file__, "--serve", workspace]
    environment = os.environ | {"PYTHONPATH": str(source / "harness")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes))


def one_round(side):
    print(file=side.stdin, flush=True)
    return json.loads(side.stdout.readline() or sys.exit("One side has ended, with the error above."))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", default="bcf2151", metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    from awkward_calls import copy_library

    earlier = ROOT / "build" / f"call-cost-{options.against}"
    earlier.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", options.against, "harness", "kernels", "qx.yaml"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    with ExitStack() as stack:
        library = copy_library(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        sides = {}
        for name, source, workspace in (("then", earlier, earlier), ("now", ROOT, library)):
            sides[name] = start(source, workspace, stack)
            one_round(sides[name])
        rounds = {name: [] for name in sides}
        for _ in range(options.rounds):
            for name in random.sample(list(sides), len(sides)):
                time.sleep(0.05)  # until the other side's threads sleep
                rounds[name].append(one_round(sides[name]))
    print(f"| {KERNEL}, median in µs | {options.against} | today | ratio |\n|---|---:|---:|---:|")
    ratios = {}
    for case in rounds["now"][0]:
        then, now = (statistics.median(each[case] for each in rounds[name]) for name in sides)
        ratios[case] = now / then
        print(f"| {case} | {then:,.1f} | {now:,.1f} | {ratios[case]:.2f} |")
    if ratios[ONE] > TARGET:
        sys.exit(f"A call on one element costs {ratios[ONE]:.2f} of what it did, and the target is {TARGET:.2f}.")


if __name__ == "__main__":
    main()
