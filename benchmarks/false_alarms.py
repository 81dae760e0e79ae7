# SPDX-License-Identifier: MIT
"""How often the gates fail an honest kernel: the root's routed and plain variants, on small hidden cases."""

import argparse
import json
import random
import time
from pathlib import Path

from qx.base.progress import Progress
from qx.contract.routes import Setting
from qx.contract.workspace import Workspace
from qx.experiment.runner import open_runner
from qx.judge.gates.answers import fair_answer
from qx.judge.gates.placement import Placement
from qx.judge.gates.reference import Reference
from qx.judge.gates.runner import hidden_for
from qx.judge.judge import Judge
from qx.judge.sides import Side

MOST_ELEMENTS = 200_000


def soak(judge: Judge, name: str, seconds: float, rng: random.Random) -> dict[str, object]:
    session, kernel = judge.session, judge.workspace.kernel(name)
    side, reference = Side(kernel.routing(judge.device)), Reference(kernel, judge.torch_device)
    plain = kernel.complete(Setting(variant="plain"))
    implementations = [*side.routed(), *((plain, dtype) for dtype in kernel.contract.dtypes)]
    side.built = session.builder.build(map(side.unit, implementations), progress=session.progress)
    cases, alarms = 0, []
    with session.hold(alone=False), session.start(map(side.entry, implementations)) as worker:
        session.ready(worker, timed=False)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            implementation = rng.choice(implementations)
            for check in hidden_for(side, implementation, rng):
                if kernel.contract.element_count(check.case) > MOST_ELEMENTS:
                    continue
                answer = fair_answer(reference, check.case, check.style, rng)
                placement = Placement(worker, reference, answer.problem, check.misaligned)
                placement.call(side.entry(implementation))
                outputs, cases = placement.outputs(answer.problem), cases + 1
                if not (answer.against_oracle(outputs).passes and answer.against_torch(outputs).passes):
                    alarms.append(f"{implementation[0].label} at {check.case.label}, {check.style}")
    return {"cases": cases, "alarms": alarms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=25, help="for each kernel")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device")
    options, workspace = parser.parse_args(), Workspace.find(Path(__file__).parent.parent)
    with open_runner(workspace, options.device, Progress()) as runner:
        judge, rng = runner.judge, random.Random(options.seed)
        found = {name: soak(judge, name, options.seconds, rng) for name in workspace.kernel_names()}
    print(json.dumps({"cases": sum(each["cases"] for each in found.values()), "kernels": found}, indent=2))


if __name__ == "__main__":
    main()
