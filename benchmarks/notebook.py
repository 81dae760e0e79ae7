# SPDX-License-Identifier: MIT
"""How long the notebook commands take, start-up included, and what entering one experiment costs after 2,000."""

import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.record.documents import notebook, pages
from qx.record.documents.entry import entry_body
from qx.record.documents.markdown import Page

REPEATS = 5
HISTORY = 2_000
BODY = "A line of ordinary length about a kernel, its `knobs` and what was measured.\n" * 30 + "```\n## log\n```\n"


def median_seconds(work, prepare=lambda: None):
    times = []
    for _ in range(REPEATS):
        prepare()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command_seconds(command, entries, path):
    days = [date(2020, 1, 1) + timedelta(number // 5) for number in range(entries)]
    text = "".join(f"## {day}: entry {number} — KEPT\n\n{BODY}\n" for number, day in enumerate(days))
    arguments = [sys.executable, "-m", "qx", "notebook", command, path]
    return median_seconds(
        lambda: subprocess.run(arguments, check=True, capture_output=True), lambda: path.write_text(text)
    )


def made_up_history():
    figures = dict.fromkeys(["median_us", "min_us", "max_us", "host_median_us"], 100)
    side = Timing(setting="plain", spread=0.01, range_us=(99, 101), samples_us=[], **figures)
    cases = [Case(dtype=dtype, shape={"rows": rows}, weight=1) for dtype in ("f32", "f16") for rows in (1, 64, 1024)]
    timings = [
        CaseTiming(case=case, bytes_moved=1, flops=1, baseline=side, candidate=side, warmups=1) for case in cases
    ]
    same = {"family": "idea", "reason": "faster", "explanation": "", "device": "device", "timings": timings}
    return [
        Experiment(kernel=f"kernel{number % 10}", title="step", verdict="REJECTED" if number % 10 else "KEPT", **same)
        for number in range(HISTORY + 1)
    ]


def entering_seconds():
    *earlier, newest = history = made_up_history()
    entries = "".join("\n".join(["## 2026-01-01: step — KEPT", "", *entry_body(each), "", ""]) for each in earlier)
    texts = {
        notebook.PATH: notebook.with_index(Page(entries, notebook.PATH)).text,
        "perf/backlog.md": "## Beam\n### 1. idea\n- Hypothesis: it helps\n",
    }
    return median_seconds(lambda: [pages.updated(path, texts.get(path), newest, history) for path in pages.PATHS])


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "notebook.md")
        results = [
            ("qx notebook index, 64 entries", command_seconds("index", 64, path), 0.5),
            ("qx notebook index, 5,000 entries", command_seconds("index", 5_000, path), 2),
            ("qx notebook migrate, 5,000 entries", command_seconds("migrate", 5_000, path), None),
            (f"one experiment into all four documents, after {HISTORY:,}", entering_seconds(), None),
        ]
    for name, seconds, target in results:
        print(f"{name}: {seconds:.2f} s" + (f" (target {target} s)" if target else ""))
    return any(target and seconds > target for _, seconds, target in results)


if __name__ == "__main__":
    sys.exit(main())
