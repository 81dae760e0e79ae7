# SPDX-License-Identifier: MIT
"""The tables and the plot of docs/library.md, from the newest `qx bench` record of each case. It measures nothing."""

import argparse
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from qx.contract.devices.device_models import device_labels
from qx.contract.workspace import Workspace
from qx.record.documents.entry import figure
from qx.record.standing import Aftermath, Today
from qx.record.store import Store
from qx.review import benchmark

ROOT = Path(__file__).parent.parent
LONGEST_BAR = 9


def newest_rows() -> dict[str, list[dict]]:
    """By device, from each kernel's newest benchmark that still describes the workspace."""
    experiments = Store(ROOT).experiments()
    today = Today(Workspace.find(ROOT), Aftermath(experiments))
    benches = [each for each in experiments if any(timing.others for timing in each.timings)]
    labels = device_labels(experiments)
    newest = {(labels[each.id], each.kernel): each for each in benches if not today.doubt(each)}
    found = defaultdict(list)
    for (device, _), experiment in sorted(newest.items()):
        found[device] += benchmark.rows(experiment)
    return found


def case_of(row: dict) -> str:
    return f"{row['dtype']} {' x '.join(str(size) for size in list(row['shape'].values())[:3])}"


def table(rows: list[dict]) -> str:
    head = ["kernel", "case", "qx", "eager torch", "fastest baseline", "its time", "ratio", "of roofline"]
    lines = [head, ["---", "---", "---:", "---:", "---", "---:", "---:", "---:"]]
    for row in rows:
        times, fastest = {name: figure(each) for name, each in row["baselines"].items()}, row["fastest_baseline"]
        others = times.get("torch_eager", ""), f"`{fastest}`", times[fastest]
        shares = f"{row['ratio']:.2f}", f"{row['roofline_share']:.0%}"
        lines.append([f"`{row['kernel']}`", case_of(row), figure(row["median_us"]), *others, *shares])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def plot(by_device: dict[str, list[dict]], path: Path) -> None:
    counts = [len(rows) + 2 for rows in by_device.values()]
    drawing = Figure(figsize=(8, 0.2 * sum(counts) + 1), layout="constrained")
    panels = drawing.subplots(len(counts), sharex=True, squeeze=False, height_ratios=counts)[:, 0]
    for panel, (device, rows) in zip(panels, by_device.items(), strict=True):
        labels, ratios = [f"{row['kernel']}, {case_of(row)}" for row in rows], [row["ratio"] for row in rows]
        colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
        bars = panel.barh(labels, [min(ratio, LONGEST_BAR) - 1 for ratio in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=device, xscale="log", xlim=(0.5, 13), ylim=(len(rows) - 0.3, -0.7))
        panel.tick_params(labelsize=8)
    panels[-1].minorticks_off()
    ticks = [0.5, 1, 2, 4, 8]
    panels[-1].set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    panels[-1].set_xlabel(f"the fastest baseline's time over qx's: qx wins right of 1x, and bars end at {LONGEST_BAR}x")
    drawing.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", help="a part of each device's name; by default all devices")
    parser.add_argument("--plot", type=Path, help="where to write the plot")
    options, measured = parser.parse_args(), newest_rows()
    by_device = {name: measured[name] for part in options.devices or [""] for name in measured if part in name}
    if not by_device:
        parser.error(f"no such device has a current benchmark. These have: {', '.join(measured)}")
    for device, rows in by_device.items():
        print(f"### {device}\n\n{table(rows)}\n")
    if options.plot:
        plot(by_device, options.plot)
