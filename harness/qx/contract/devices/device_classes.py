# SPDX-License-Identifier: MIT
"""The one table of what differs between classes of device. A new class is a row here."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from qx.base.limits import MIB
from qx.base.yamlfile import Lowercase
from qx.contract.kernels.formula import Values

JIT_TARGET = "spir64"


@dataclass(frozen=True, kw_only=True)
class ClassTraits:
    is_host: bool = False
    """It shares its cores with the compiler and the oracle, and its caches stay warm between calls."""
    vendor_id: int | None = None
    """By which a GPU is known to be of this class."""
    device_files: tuple[str, ...] = ()
    """Patterns for those under /dev that its driver opens, which the sandbox must show. WSL2 has dxg alone."""
    default_target: str = JIT_TARGET
    targets: tuple[str, ...]
    """Patterns for the values of -fsycl-targets whose builds it runs."""
    offline_compiler: str | None = None
    """The program on PATH that a build needs for any target but JIT_TARGET."""
    reports_spills: bool = False
    """Whether its compiler tells how much a kernel spills."""
    known_limits: Values = field(default_factory=dict)
    """What holds for every device of the class, and so can be decided without one."""
    torch_backend: str
    torch_remedy: str = ""
    """What to do where torch does not see the device."""
    torch_uses_sycl: bool = False
    """torch then lends its queue to an exported kernel, and reports the capabilities that SYCL does."""
    runs_oracle: bool = False
    """Whether the fp64 oracle runs on it. Many Intel GPUs have no fp64."""
    runs_onednn: bool = True
    sanitizer_models: tuple[str, ...] = ()
    """Parts of the names of the models that have an AddressSanitizer. The empty one stands for all."""
    vtune_collection: str = "gpu-hotspots"
    probe_bytes: int = 512 * MIB
    """The roofline's largest working set."""
    bandwidth_slack: float = 1.3
    """How far a kernel may beat the measured bandwidth and be believed."""
    kept_elements: float
    """How much test data a search keeps in memory and on the device."""

    def runs(self, target: str) -> bool:
        return any(re.fullmatch(pattern, target) for pattern in self.targets)


# In the order in which a command prefers them.
DEVICE_CLASSES = {
    "intel-gpu": ClassTraits(
        vendor_id=0x8086,
        device_files=("dri", "dxg"),
        targets=(JIT_TARGET, r"intel_gpu_\w+"),
        offline_compiler="ocloc",
        reports_spills=True,
        torch_backend="xpu",
        torch_remedy="Run: pip install --force-reinstall 'torch==2.11.0' "
        "--index-url https://download.pytorch.org/whl/xpu",
        torch_uses_sycl=True,
        sanitizer_models=("Data Center GPU Max",),
        kept_elements=100e6,
    ),
    "nvidia-gpu": ClassTraits(
        vendor_id=0x10DE,
        device_files=("nvidia*", "dxg"),
        default_target="nvidia_gpu_sm_90",
        targets=(r"nvidia_gpu_sm_\w+",),
        known_limits={"is_cpu": False, "sub_group_sizes": (32,), "max_work_group": 1024},
        torch_backend="cuda",
        torch_remedy="Install a CUDA build of torch.",
        runs_oracle=True,
        runs_onednn=False,
        kept_elements=400e6,
    ),
    "cpu": ClassTraits(
        is_host=True,
        targets=(JIT_TARGET,),
        torch_backend="cpu",
        runs_oracle=True,
        sanitizer_models=("",),
        vtune_collection="hotspots",
        probe_bytes=128 * MIB,
        # Streaming stores and warm caches beat a plain copy.
        bandwidth_slack=2.5,
        kept_elements=40e6,
    ),
}
HOST_CLASS = next(name for name, traits in DEVICE_CLASSES.items() if traits.is_host)
GPU_CLASSES = tuple(name for name in DEVICE_CLASSES if name != HOST_CLASS)
DEFAULT_CLASS = next(iter(DEVICE_CLASSES))
"""What a workspace's claims are about where qx.yaml does not say."""


def classes_running(target: str) -> list[ClassTraits]:
    return [traits for traits in DEVICE_CLASSES.values() if traits.runs(target)]


if TYPE_CHECKING:
    DeviceClass = str
else:
    DeviceClass = Annotated[Literal[tuple(DEVICE_CLASSES)], Lowercase]
