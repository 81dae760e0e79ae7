# SPDX-License-Identifier: MIT
"""Knobs in candidates: those that a new source brings, and new values written where the repository sets them."""

from qx.contract.devices.device import Device
from qx.contract.kernels.formula import evaluate, names_in
from qx.contract.kernels.knobs import call_of, headers_of, knob_origins, knob_places, literal_edits
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel
from qx.cpp.includes import included_files
from qx.cpp.knobs import find_knobs, with_literals
from qx.cpp.origins import CallerFiles
from qx.cpp.reach import reach_of
from qx.cpp.text import macros_in, words_in
from qx.cpp.tunables import Tunables, find_tunables


def own_tunables(kernel: Kernel, device: Device, source: str) -> Tunables:
    """The constants of a new source as knobs. One that a variant already declares keeps its list of values."""
    contract, written = kernel.contract, find_knobs(source)
    call = contract.call if contract.routed else call_of(kernel, contract.default)
    reach = reach_of(call, {"source": source})
    found = find_tunables(reach, {}, all_constants=contract.build.shipped_flags is None)
    declared = {name: values for variant in contract.variants.values() for name, values in variant.knobs.items()}
    # A macro that a header or a flag also names has one value for the whole build, so no route could set it.
    headers = included_files(
        {f"{kernel.folder}/variants/new.cpp": source}, contract.build.include, kernel.workspace.read
    )
    around = words_in(" ".join([*headers.values(), *contract.build.flags]).replace("-D", " "))
    shared = {macro.name for macro in macros_in(source) if contract.routed} & around
    taken = {"q", "T", *contract.dims, *contract.arguments, *shared}
    knobs = {
        name: values if written[name] in values else sorted([written[name], *values])
        for name, values in (found.knobs | declared).items()
        if name in written and name not in taken
    }
    today = {**device.formula_values(), **written}
    # A constraint that today's values break would keep the source from being tried at all.
    rules = [rule for rule in found.constraints if names_in(rule) & written.keys() <= knobs.keys()]
    passed = {name: values for name, values in declared.items() if name in words_in(call) and name not in written}
    return Tunables(knobs | passed, [rule for rule in rules if evaluate(rule, today)])


def with_values(kernel: Kernel, setting: Setting) -> tuple[dict[str, str], dict[str, list[int]]]:
    """The sources with these values, and the contract's lists, in which a knob that no source defines has its first."""
    variant, edits = setting.variant, literal_edits(kernel, setting.variant, setting.knobs)
    texts = headers_of(kernel, variant) | {kernel.source_path(variant): kernel.source(variant)}
    lists = dict(kernel.contract.variants[variant].knobs)
    for name, place in knob_places(kernel, variant).items():
        value = setting.knobs.get(name, place.value)
        if place.literals or value == place.value:
            continue
        lists[name] = list(dict.fromkeys([value, *lists[name]]))
        for origin in knob_origins(
            kernel, variant, name, CallerFiles(lambda _: texts, texts.get, kernel.contract.build.include)
        ):
            if origin.literal and origin.values == (place.value,):
                edits.setdefault(origin.path, {})[origin.literal] = value
    return {path: with_literals(texts[path], values) for path, values in edits.items()}, lists
