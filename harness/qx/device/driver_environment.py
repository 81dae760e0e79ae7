# SPDX-License-Identifier: MIT
"""Which of the user's environment variables reach a contained process. torch sees all, and a worker must agree."""

import os
import re
from pathlib import Path

SELECTOR = "ONEAPI_DEVICE_SELECTOR"
SIMULATION = "SetCommandStreamReceiver"
"""The debug key that makes Intel's driver accept work without a card."""

_SEARCH_PATHS = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH")
_DRIVER_PATHS = ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "ZE_ENABLE_ALT_DRIVERS")
_DEVICE_CHOICE = (SELECTOR, "ZE_AFFINITY_MASK", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_SETTING = re.compile(r"(UR_L0|SYCL_UR|SYCL_PI_LEVEL_ZERO|ZE|ZES|ZEX|IGC|NEO)_\w+|NEOReadDebugKeys|SYCL_PROGRAM_\w+")
# The driver's debug keys share no prefix. They are in camel case, and all but a few are numbers.
_DEBUG_KEY = re.compile(
    r"([A-Z]+[a-z0-9]+){2,}[A-Z0-9]*=-?\d{1,4}|(ProductFamily|HardwareInfo)Override=.*|ForceDeviceId=.*"
)


def passed_variables(*, devices: bool) -> dict[str, str]:
    """A compiler gets no setting of a driver, since its output is cached under a key that holds none."""
    names = (*_SEARCH_PATHS, *_DRIVER_PATHS, *_DEVICE_CHOICE) if devices else _SEARCH_PATHS
    return {name: os.environ[name] for name in names if name in os.environ} | (driver_settings() if devices else {})


def driver_settings() -> dict[str, str]:
    """Those that can change what a kernel compiles to, or how long it takes."""
    reads_debug_keys = os.environ.get("NEOReadDebugKeys") == "1"  # noqa: SIM112
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name not in (*_DEVICE_CHOICE, *_DRIVER_PATHS)
        and (_SETTING.fullmatch(name) or (reads_debug_keys and _DEBUG_KEY.fullmatch(f"{name}={value}")))
    }


def named_paths() -> list[Path]:
    """The folders and libraries that the passed variables point to."""
    values = (os.environ.get(name, "") for name in (*_SEARCH_PATHS, *_DRIVER_PATHS))
    return [Path(entry) for value in values for entry in re.split("[:,]", value) if entry.startswith("/")]
