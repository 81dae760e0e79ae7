# SPDX-License-Identifier: MIT
"""The checks that run the library's kernels: through the gates, as operators, and under the judge's timing."""

import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from qx.adopt.example import SHIPPED
from qx.base.files import write_atomic
from qx.checkup.checks import CheckFails, NotApplicable
from qx.checkup.hardware import in_own_process
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.settings import Settings
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.pack import PackedCompiler
from qx.device.inspection.settings import default_setting
from qx.device.session import DeviceSession
from qx.git.repo import init_repository
from qx.judge.calibration import calibrate, lightest
from qx.judge.judge import Judge
from qx.propose.patches.candidates import routed_to

CALIBRATION_TRIALS = 2
_MATRIX_NEEDS = {"xmx", "xmx_fp16", "xmx_bf16"}


def shipped_workspace(folder: Path, settings: Settings) -> Workspace:
    """qx's own kernels, built with the user's compiler. So the report names nothing of the user's."""
    shutil.copytree(SHIPPED / "kernels", folder / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    own = settings.model_dump_json(include={"compiler", "profiles", "timeouts"}, exclude_defaults=True)
    write_atomic(folder / "qx.yaml", own)
    init_repository(folder)
    return Workspace.find(folder)


class LibraryChecks:
    def __init__(self, session: DeviceSession, kernels: Sequence[Kernel]) -> None:
        self._session, self._device, self._kernels = session, session.device, kernels
        self._sound: list[Kernel] = []

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._session)

    def gates(self, kernel: Kernel) -> str:
        found = self._gate(kernel, Patch())
        self._sound.append(kernel)
        return found

    def matrix_engines(self) -> str:
        if self._device.traits.is_host or self._device.lacks(["xmx"]):
            raise NotApplicable(f"{self._device.label} is at the tier {self._device.tier}, without the GPU's engines.")
        passed = []
        for kernel in self._kernels:
            cases = kernel.contract.priority_cases(self._device.device_class)
            for name, variant in kernel.contract.variants.items():
                setting = default_setting(kernel, name, self._device.device_class)
                if _MATRIX_NEEDS & set(variant.requires) and any(
                    kernel.permits(setting, each, self._device) for each in cases
                ):
                    self._gate(kernel, routed_to(kernel, self._device, setting))
                    passed.append(f"{kernel.name} {setting.label}")
        if not passed:
            raise NotApplicable("No variant of these kernels uses this device's matrix engines.")
        return f"Both gates pass for {'; '.join(passed)}."

    def operators(self) -> str:
        if isinstance(self._session.builder.compiler, PackedCompiler):
            raise NotApplicable("Building them needs a compiler, and this workspace runs from a pack.")
        if not (self._device.traits.is_host or self._device.traits.torch_uses_sycl):
            raise NotApplicable(f"torch.{self._device.traits.torch_backend} has no SYCL queue to lend to a kernel.")
        name, root = self._lightest().name, str(self._session.workspace.root)
        in_own_process("call_operator", root, name, self._device.device_class, str(self._judge.torch_device))
        return f"torch.ops.qx.{name} gives torch's result on {self._judge.torch_device}."

    def calibration(self) -> str:
        result = calibrate(self._judge, self._lightest().name, CALIBRATION_TRIALS)
        least = "no planted gain" if result.smallest_gain is None else f"a gain of {result.smallest_gain:.0%}"
        found = (
            f"{result.kernel} against itself: {result.false_wins} false wins in {result.trials} trials, "
            f"{result.noise:.1%} noise between rounds, and {least} is confirmed 9 times in 10."
        )
        if result.false_wins or result.smallest_gain is None:
            raise CheckFails(found, "End other programs on the device, such as a desktop, and run `qx calibrate`.")
        return found

    def _gate(self, kernel: Kernel, patch: Patch) -> str:
        report = self._judge.gate(kernel.name, patch)
        if report.reason == Reason.NEEDS_DEVICE:
            raise NotApplicable(report.explanation)
        if not report.passed:
            raise CheckFails(f"{kernel.name}: {report.explanation} {report.diagnostic}".strip())
        return f"Both pass, in {report.results['oracle'].cases} cases."

    def _lightest(self) -> Kernel:
        if not self._sound:
            raise NotApplicable("It needs a kernel that passes its gates.")
        return lightest(self._sound, self._device)
