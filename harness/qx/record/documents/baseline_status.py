# SPDX-License-Identifier: MIT
"""The block of `perf/baseline_status.md` that qx keeps: today's incumbent, per device and case."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import digest
from qx.contract.devices.device_models import device_labels
from qx.contract.records.experiment import APPLIED, CaseTiming, Experiment, Timing
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.aftermath import Aftermath
from qx.record.documents.entry import figure
from qx.record.documents.markdown import Page, UncommentedPage, as_text, table_row
from qx.record.standing import Today

PATH = "perf/baseline_status.md"
_BEGIN, _END = "<!-- qx:baseline:begin", "<!-- qx:baseline:end -->"
_GENERATED = re.compile(r"\||### |## Incumbents|.*; (?:warm|cold) cache\.")
_FILES_CHANGED = "its files have changed"
_COLUMNS = ("kernel", "case", "incumbent", "median µs", "GB/s", "GFLOP/s", "of roofline", "record", "state")


@dataclass
class _Row:
    experiment: Experiment
    timed: CaseTiming
    incumbent: Timing
    stale: str = ""


@dataclass
class _KernelRows:
    """One kernel on one device."""

    rows: dict[tuple[object, ...], _Row] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    def mark_stale(self, why: str) -> None:
        for row in self.rows.values():
            row.stale = row.stale or why

    def note_files(self, incumbent: dict[str, str]) -> None:
        # The contract changes with every new variant, which alters no case's time.
        hashes = {path: sha for path, sha in incumbent.items() if not path.endswith("/kernel.yaml")}
        if any(self.hashes.get(path, sha) != sha for path, sha in hashes.items()):
            self.mark_stale(_FILES_CHANGED)
        self.hashes |= hashes


def with_history(page: Page, history: Sequence[Experiment], root: Path | None = None) -> Page:
    """With `root`, the rows are also held against the files there, which a person may have edited."""
    devices = _rows_by_device(history)
    if root:
        _mark_edited(devices, history, root)
    tables = _tables(devices)
    if not tables:
        return page
    block = [f"{_BEGIN} — generated from perf/results/; edit only outside this block -->", *tables, _END]
    if old := _block(page):
        return page.replaced(old.start, old.stop, [*block, *_typed_into(page, old)])
    return page.with_paragraph(len(page.lines), block)


def refreshed(text: str | None, history: Sequence[Experiment], root: Path) -> str | None:
    page = UncommentedPage(text or "", PATH)
    return with_history(page, history, root).text if _block(page) and not page.conflict_markers else text


def without_tables(page: Page) -> Page:
    old = _block(page)
    return page.replaced(old.start + 1, old.stop - 1, _typed_into(page, old)) if old else page


def _block(page: Page) -> range | None:
    begin = None
    for at, line in enumerate(page.lines):
        if line.startswith(_BEGIN) and at not in page.fenced:
            begin = at
        elif begin is not None and line.rstrip() == _END:
            return range(begin, at + 1)
    return None


def _typed_into(page: Page, block: range) -> list[str]:
    lines = map(page.saved, block[1:-1])
    return [line for line in lines if line.strip() and not _GENERATED.match(line)]


def _rows_by_device(history: Sequence[Experiment]) -> dict[str, dict[str, _KernelRows]]:
    devices: dict[str, dict[str, _KernelRows]] = {}
    setups: dict[str, str] = {}
    labels = device_labels(history)
    for experiment in history:
        # A rerun may measure against an earlier state of the files.
        if not experiment.kernel or experiment.reason == Reason.RERUN:
            continue
        device = labels[experiment.id]
        kernels = devices.setdefault(device, {})
        measured = kernels.setdefault(experiment.kernel, _KernelRows())
        if experiment.timings and experiment.environment:
            if setups.setdefault(device, experiment.environment.label) != experiment.environment.label:
                for other in kernels.values():
                    other.mark_stale("another host, driver or compiler")
            setups[device] = experiment.environment.label
        if experiment.timings:
            measured.note_files(experiment.incumbent)
        if experiment.verdict in APPLIED or experiment.reason == Reason.REVERTED:
            _apply_patch(devices, measured, experiment)
        if experiment.reason not in (Reason.IMPLAUSIBLE, Reason.REVERTED):
            _take_timings(measured, experiment)
    return devices


def _mark_edited(devices: dict[str, dict[str, _KernelRows]], history: Sequence[Experiment], root: Path) -> None:
    try:
        today = Today(Workspace.find(root), Aftermath(history))
    except BadInput:  # a qx.yaml that is being edited must not keep a record from being entered
        return
    kernels = (measured for each in devices.values() for measured in each.values())
    rows = [row for measured in kernels for row in measured.rows.values() if not row.stale and row.timed.case.weight]
    records = {row.experiment.id: row.experiment for row in rows}.values()
    # A person's rejection casts doubt on a record, but leaves its timing of the incumbent true.
    edited = {each.id for each in records if today.doubt(each, as_step=True) and not today.running(each)}
    for row in rows:
        # Not the doubt's own words: they may quote an uncommitted file, and this page gets committed.
        row.stale = _FILES_CHANGED if row.experiment.id in edited else ""


def _apply_patch(devices: dict[str, dict[str, _KernelRows]], own: _KernelRows, experiment: Experiment) -> None:
    """A win times the cases that it changes, so the kernel's other cases stay as they were measured."""
    after = {path: sha or digest("") for path, sha in experiment.patch.after_digests.items()}
    untimed = experiment.reason == Reason.REVERTED or not experiment.timings
    for device, kernels in devices.items():
        for kernel, measured in kernels.items():
            uses = after.keys() & measured.hashes.keys()
            marked = device in experiment.stale_devices and kernel == experiment.kernel
            if untimed if measured is own else (uses or marked):
                measured.mark_stale(f"changed by {experiment.id}")
            measured.hashes |= {path: after[path] for path in uses}


def _take_timings(measured: _KernelRows, experiment: Experiment) -> None:
    candidate_runs = experiment.verdict in APPLIED or experiment.reason == Reason.OVERALL
    # A loser's baseline only fills gaps, so that the table does not flicker with every experiment.
    replaces = candidate_runs or experiment.reason == Reason.BASELINE
    for timed in experiment.timings:
        key = (timed.case.dtype, *timed.case.shape.items())
        old = measured.rows.get(key)
        if replaces or not old or old.stale:
            measured.rows[key] = _Row(
                experiment, timed, (timed.candidate if candidate_runs else None) or timed.baseline
            )


def _tables(devices: dict[str, dict[str, _KernelRows]]) -> list[str]:
    lines: list[str] = []
    for device, kernels in sorted(devices.items()):
        rows = [
            (kernel, row)
            for kernel in sorted(kernels)
            for row in kernels[kernel].rows.values()
            if row.timed.case.weight
        ]
        if rows:
            newest = max((row.experiment for _, row in rows), key=lambda experiment: experiment.finished.timestamp())
            lines += ["", f"### {as_text(device, 120)}", "", *_setup(newest), table_row(*_COLUMNS)]
            lines += ["|---|---|---|---:|---:|---:|---:|---|---|", *(_table_line(kernel, row) for kernel, row in rows)]
    return ["## Incumbents measured by qx", *lines] if lines else []


def _setup(experiment: Experiment) -> list[str]:
    if not (environment := experiment.environment):
        return []
    words = f"{as_text(environment.label, 300)}; {environment.cache} cache."
    if roofline := environment.roofline:
        words += f" Measured roofline: {figure(roofline.bandwidth_gbps)} GB/s from memory, more from the caches,"
        words += f" and {figure(roofline.gflops)} GFLOP/s in f32."
        words += f" Matrix engines: {figure(roofline.matrix_gflops)} GFLOP/s." if roofline.matrix_gflops else ""
    return [words, ""]


def _table_line(kernel: str, row: _Row) -> str:
    timed, median_us, environment = row.timed, row.incumbent.median_us, row.experiment.environment
    roofline = environment.roofline if environment else None
    rates = [figure(amount / median_us / 1e3) if median_us else "" for amount in (timed.bytes_moved, timed.flops)]
    share = f"{timed.floor_us(roofline) / median_us:.0%}" if roofline and median_us else ""
    return table_row(
        *(as_text(text, 120) for text in (kernel, timed.case.label, row.incumbent.setting)),
        figure(median_us),
        *rates,
        share,
        f"{row.experiment.id}, {row.experiment.finished.date()}",
        f"STALE: {row.stale}" if row.stale else "current",
    )
