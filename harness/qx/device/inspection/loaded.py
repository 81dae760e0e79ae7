# SPDX-License-Identifier: MIT
"""Asking a device's own driver what it made of a library's kernels. Nothing is launched."""

from dataclasses import fields
from typing import Any

from qx.contract.kernels.dtypes import Dtype
from qx.device.builds.builder import Entry
from qx.device.inspection.facts import CompiledKernel, kernels_in, most_spilled, of_dtype, readable_name
from qx.device.session import DeviceSession
from qx.device.worker import WorkerLost


def loaded_kernels(session: DeviceSession, entry: Entry, dtype: Dtype) -> list[CompiledKernel] | str:
    """Or why the driver cannot compile them."""
    try:
        with session.hold(alone=False), session.start([entry]) as worker:
            reports = session.ready(worker, timed=False).kernel_memory(entry.symbol.rpartition("_")[0])
    except WorkerLost as lost:
        return str(lost)
    kernels = [_from_report(report) for report in reports]
    wanted = of_dtype(kernels, dtype)
    failures = (report.get("failure") for report, kernel in zip(reports, kernels, strict=True) if kernel in wanted)
    return next(filter(None, failures), wanted)


def worst_spill(session: DeviceSession, entry: Entry, dtype: Dtype) -> int:
    kernels = loaded_kernels(session, entry, dtype)
    return 0 if isinstance(kernels, str) else most_spilled(kernels)


def _from_report(report: dict[str, Any]) -> CompiledKernel:
    # The worker in an older pack names no kernel.
    mangled = report.get("name", "")
    name = readable_name(mangled)
    compiled = (
        kernel for binary in report.get("binaries", []) for kernel in kernels_in(bytes.fromhex(binary), mangled)
    )
    told = {field.name: report[field.name] for field in fields(CompiledKernel)[1:] if field.name in report}
    return next((kernel for kernel in compiled if kernel.name == name), CompiledKernel(name, **told))
