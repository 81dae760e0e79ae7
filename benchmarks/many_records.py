# SPDX-License-Identifier: MIT
"""The time and memory of `qx review show`, `qx review` and `qx beam` as the records grow.

The records are invented, about 25 KB each. One night's are entered again and again under new ids, a run at a time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from made_up_records import FLOPS_PER_BYTE, night, write_records, write_workspace

NIGHT = 250
SHOW_SECONDS, SHOW_MB = 2, 300
# Room for the noise of a shared machine.
GROWTH_MARGIN = 1.25
FAMILY = "### {0}. {1}: idea 5\n- Hypothesis: h\n- Kernel: {1}\n- Target: 99% of roofline\n- Steps: tune plain\n\n"


def add_nights(root, template, numbers):
    for number in numbers:
        run, earlier = f"2026-01-05-{number:06}-made", timedelta(days=number)
        names = ({"id": f"x{number:04x}{each.id[-4:]}", "finished": each.finished - earlier} for each in template)
        write_records(root, (each.model_copy(update={"run": run, **next(names)}) for each in template))


def cost(root, *arguments):
    """Seconds on the clock, CPU seconds and peak MB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "qx", "-C", root, *arguments], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"qx {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=20_000)
    nights = max(parser.parse_args().records // NIGHT, 4)
    template = [each.replace(step="tune plain", proposer="search") for each in night(NIGHT)]
    shown = {verdict: next(each.id for each in template if each.verdict == verdict) for verdict in ("LANDED", "MIXED")}
    commands = {f"show {verdict}": ["review", "show", name] for verdict, name in shown.items()}
    commands |= {"review": ["review"], "beam": ["beam"]}
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_workspace(root, template)
        families = "".join(FAMILY.format(*pair) for pair in enumerate(FLOPS_PER_BYTE, 1))
        (root / "perf/backlog.md").write_text(f"## Beam\n\n{families}")
        for numbers in (range(1, nights // 4), range(nights // 4, nights)):
            add_nights(root, template, numbers)
            costs.append({name: cost(root, *arguments) for name, arguments in commands.items()})
            for name, (seconds, cpu, mb) in costs[-1].items():
                print(f"{numbers.stop * NIGHT:6} records  {name:12} {seconds:5.1f} s  {cpu:5.1f} CPU s  {mb:5.0f} MB")
    (few, many), allowed = costs, GROWTH_MARGIN * nights / (nights // 4)
    shows = [figures for name, figures in many.items() if name.startswith("show")]
    targets = {
        f"show in {SHOW_SECONDS} s": all(seconds < SHOW_SECONDS for seconds, _, _ in shows),
        f"show in {SHOW_MB} MB": all(mb < SHOW_MB for _, _, mb in shows),
        "growth no faster than the records": all(
            many[name][at] < allowed * few[name][at] for name in many for at in (1, 2)
        ),
    }
    for name, is_met in targets.items():
        print(f"{name}: {'met' if is_met else 'MISSED'}")
    return not all(targets.values())


if __name__ == "__main__":
    sys.exit(main())
