# SPDX-License-Identifier: MIT
"""Which of a kernel's settings are worth inspecting for a device."""

from dataclasses import replace

from qx.contract.devices.device_classes import DEFAULT_CLASS
from qx.contract.devices.intel_parts import IntelPart, part_named
from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.formula import Values
from qx.contract.kernels.kernel import Variant
from qx.contract.kernels.routes import RouteRule, Setting
from qx.contract.workspace import Kernel


def default_setting(kernel: Kernel, variant: str, device_class: str) -> Setting:
    """The contract's default for the class, if that is of this variant; else the variant as it is written."""
    own = (rule.setting for rule in kernel.class_rules(device_class) if rule.variant == variant)
    return kernel.complete(next(own, Setting(variant=variant)))


def runs_on(kernel: Kernel, setting: Setting, dtype: Dtype, limits: Values) -> bool:
    """Whether no constraint forbids it, of those that need no shape."""
    return kernel.contract.variants[setting.variant].permits(
        {**limits, **setting.knobs, "itemsize": DTYPES[dtype].itemsize}
    )


def rules_for(kernel: Kernel, part: IntelPart | None) -> list[RouteRule]:
    """What an Intel GPU that is not here would run: its own route, else another's of the class, and the default."""
    written = kernel.routes().values() if kernel.contract.routed else []
    routes = [route for route in written if route.device_class == DEFAULT_CLASS]
    route = min(routes, key=lambda route: part_named(route.architecture or route.device) != part, default=None)
    return [*(route.rules if route else []), *kernel.class_rules(DEFAULT_CLASS)]


def routed_settings(kernel: Kernel, rules: list[RouteRule], dtype: Dtype, limits: Values) -> list[Setting]:
    """Those that serve `dtype`, up to the first that serves every shape."""
    settings = []
    for rule in rules:
        setting = kernel.complete(rule.setting)
        if dtype in (rule.dtypes or [dtype]) and runs_on(kernel, setting, dtype, limits):
            settings.append(setting)
            if not rule.shape and not kernel.contract.variants[rule.variant].limits_shapes(kernel.contract.dims):
                return settings
    return [*settings, kernel.complete(Setting(variant=kernel.contract.default))]


def with_source(kernel: Kernel, name: str, source: str) -> Kernel:
    """`kernel` with `source` as its only variant, in the default's folder so that the same headers are found."""
    contract = kernel.contract
    if not contract.variants:
        contract = contract.model_copy(update={"default": name, "variants": {name: Variant(source="variants/new.cpp")}})
        kernel = replace(kernel, contract=contract)
    default = contract.variants[contract.default]
    own_call = None if contract.routed else default.call
    variant = default.model_copy(update={"knobs": {}, "constraints": [], "requires": [], "call": own_call})
    overlay = {**kernel.workspace.overlay, kernel.source_path(contract.default): source}
    return replace(
        kernel,
        workspace=replace(kernel.workspace, overlay=overlay),
        contract=contract.model_copy(
            update={"variants": {name: variant}, "default": name, "class_defaults": {}, "routed": False}
        ),
    )
