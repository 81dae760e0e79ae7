# SPDX-License-Identifier: MIT
"""`routes/<device>.yaml`: which variant and knob values serve each dtype and shape range on one device."""

from typing import Literal

import yaml
from pydantic import Field

from qx.base.yamlfile import Written
from qx.contract.devices.device_classes import DeviceClass
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case


class Setting(Written):
    """A variant with values for its knobs. A knob that is left out keeps the value in the source."""

    variant: str
    knobs: dict[str, int] = {}

    @property
    def label(self) -> str:
        return " ".join([self.variant, *(f"{name}={value}" for name, value in sorted(self.knobs.items()))])

    def __hash__(self) -> int:
        return hash(self.label)


class Range(Written):
    """Both ends are included."""

    min: int | None = None
    max: int | None = None

    def holds(self, size: int) -> bool:
        return (self.min is None or self.min <= size) and (self.max is None or size <= self.max)


class RouteRule(Written):
    dtypes: list[Dtype] | None = None
    shape: dict[str, Range] = {}
    variant: str
    knobs: dict[str, int] = {}

    @property
    def setting(self) -> Setting:
        return Setting(variant=self.variant, knobs=self.knobs)

    def matches(self, case: Case) -> bool:
        return case.dtype in (self.dtypes or [case.dtype]) and all(
            sizes.holds(case.shape[name]) for name, sizes in self.shape.items()
        )


class Route(Written):
    """The first rule wins that matches a case and whose variant's constraints hold; then the contract's default."""

    format_version: Literal[1] = Field(1, alias="schema")
    device: str
    architecture: str | None = None
    device_class: DeviceClass = Field(alias="class")
    rules: list[RouteRule] = []

    def to_yaml(self) -> str:
        data = {"schema": self.format_version, **self.model_dump(mode="json", exclude_defaults=True)}
        return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=120)
