# SPDX-License-Identifier: MIT
"""Looking inside one call: through the runtime's own trace, and with Intel's profilers where they are installed."""

import re
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from qx.contract.devices.device import Device

_MARKERS = ("urEnqueueTimestampRecordingExp", "urEnqueueEventsWaitWithBarrier")

# Kernel, Calls, Time (ns), Time (%), Average (ns), Min (ns), Max (ns). A name may hold commas.
_TIMING_ROW = re.compile(r"^(.+?), +\d+, +\d+, +\d+\.\d+, +(\d+), +\d+, +\d+\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Profiler:
    name: str
    command: tuple[str, ...]
    folder: Path


def find_profiler(device: Device, traces: Path) -> Profiler | None:
    """unitrace, else VTune, set to write into a new folder under `traces`."""
    options = {
        "unitrace": ("-d", "-v", *(["--opencl"] if device.backend == "opencl" else []), "-o", "unitrace.txt"),
        "vtune": ("-collect", device.traits.vtune_collection, "-result-dir", "vtune", "--"),
    }
    for name, arguments in options.items():
        if device.backend != "cuda" and (found := shutil.which(name)):
            program = Path(found).resolve()
            traces.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=traces))
            return Profiler(name, (str(program), *arguments), folder)
    return None


def read_unitrace(folder: Path, namespace: str) -> dict[str, float]:
    """From its device timing summary: the time of each kernel of `namespace`, in microseconds a launch."""
    text = "".join(path.read_text(errors="replace") for path in sorted(folder.glob("unitrace*")) if path.is_file())
    return {name.strip('" '): int(average) / 1e3 for name, average in _TIMING_ROW.findall(text) if namespace in name}


def read_launches(trace: str) -> dict[str, float]:
    """The launches, waits and local memory between the last two timing markers of a Unified Runtime trace."""
    calls = re.findall(r"<--- (ur\w+)\((.*)\) ->", trace)
    markers = [index for index, (name, _) in enumerate(calls) if name.startswith(_MARKERS)]
    if len(markers) < 2:
        return {}
    inside = calls[markers[-2] + 1 : markers[-1]]
    launches = [arguments for name, arguments in inside if name.startswith("urEnqueueKernelLaunch")]
    local = [
        int(size)
        for name, arguments in inside
        if name == "urKernelSetArgLocal"
        for size in re.findall(r"argSize = (\d+)", arguments)
    ]
    return {
        "launches": len(launches),
        "waits": sum(name in ("urQueueFinish", "urEventWait") for name, _ in inside),
        "local_bytes_per_launch": sum(local) / max(1, len(launches)),
    }
