# SPDX-License-Identifier: MIT
"""What an edit reaches that only other devices run. It cannot be gated here, but it has to compile."""

from typing import NamedTuple

from qx.base.yamlfile import load_model
from qx.contract.devices.device import Device
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.routes import Route, RouteRule, Setting
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel, Workspace
from qx.judge.scope import edited_sources, kernels_sharing, variant_files
from qx.judge.sides import Side


class Reached(NamedTuple):
    kernel: Kernel
    setting: Setting
    dtype: Dtype


def reached_elsewhere(workspace: Workspace, name: str, patch: Patch, device: Device) -> dict[str, Reached]:
    """The settings that an edit changes and `device` does not gate, by their labels.

    They are the variants that it cannot run, and whatever a route or a class's default gives to other devices.
    """
    edited, patched, reached = edited_sources(patch), workspace.patched(patch), {}
    for each in [name, *(other.name for other in kernels_sharing(workspace, name, patch))] if edited else []:
        kernel = patched.kernel(each)
        contract, routing = kernel.contract, kernel.routing(device)
        paths = patched.list_folder(f"{kernel.folder}/routes", ".yaml") if contract.routed else []
        routes = [load_model(Route, patched.read(path) or "", path) for path in paths]
        rules = [
            *(RouteRule(variant=key) for key, variant in contract.variants.items() if device.lacks(variant.requires)),
            *(RouteRule(variant=default.variant, knobs=default.knobs) for default in contract.class_defaults.values()),
            *(rule for route in routes for rule in route.rules),
            RouteRule(variant=contract.default),
        ]
        gated = Side(routing).routed()
        for rule in rules:
            if rule.variant in contract.variants and edited & variant_files(kernel, rule.variant):
                setting = kernel.complete(rule.setting)
                for dtype in contract.dtypes:
                    if dtype in (rule.dtypes or [dtype]) and (setting, dtype) not in gated:
                        reached[f"{each} {setting.label} in {dtype}"] = Reached(kernel, setting, dtype)
    return reached
