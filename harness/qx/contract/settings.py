# SPDX-License-Identifier: MIT
"""`qx.yaml`: what a workspace's claims are about, and how qx builds and runs there."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, StringConstraints

from qx.base.yamlfile import Written
from qx.contract.devices.device import Device, slug
from qx.contract.devices.device_classes import DEFAULT_CLASS
from qx.contract.frozen_paths import checked_pattern, is_named
from qx.contract.models import ModelSettings
from qx.contract.repository import RepositoryGate, RepositorySettings
from qx.contract.rules import Rules

ProfileName = Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]


class Profile(Written):
    flags: list[str] = ["-O2"]
    target: str | None = None
    """A value of -fsycl-targets. By default the device decides."""


class Timeouts(Written):
    build_s: PositiveFloat = 600
    launch_s: PositiveFloat = 30
    """One call of a kernel. The first call, which also compiles it for the device, gets twice as long."""


class Settings(Written):
    format_version: Literal[1] = Field(1, alias="schema")
    targets: Annotated[list[str], Field(min_length=1)] = [DEFAULT_CLASS]
    """Device classes or models."""
    compiler: str | None = None
    profiles: Annotated[dict[ProfileName, Profile], Field(min_length=1)] = {"qx": Profile()}
    """Builds live under build/<profile>/. The first is used."""
    rules: Rules = Rules()
    timeouts: Timeouts = Timeouts()
    frozen: list[Annotated[str, AfterValidator(checked_pattern)]] = []
    """Paths that no candidate may edit, as patterns like those of .gitignore."""
    allow_unsandboxed: bool = False
    """Run model-written code even where the system forbids the sandbox."""
    models: ModelSettings = ModelSettings()
    gates: list[RepositoryGate] = []
    repository: RepositorySettings = RepositorySettings()

    @property
    def profile(self) -> Profile:
        return next(iter(self.profiles.values()))

    @property
    def build_folder(self) -> str:
        return f"build/{next(iter(self.profiles))}"

    def is_frozen(self, path: str) -> bool:
        return is_named(path, self.frozen)

    def is_target(self, device: Device) -> bool:
        return any(names_device(target, device) for target in self.targets)


def names_device(name: str, device: Device) -> bool:
    """By class, by selector, or by whole words of the model's name, such as `Arc Pro B60`."""
    return name.lower() in (device.device_class, device.selector) or f"-{slug(name)}-" in f"-{device.slug}-"
