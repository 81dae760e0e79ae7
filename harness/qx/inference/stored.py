# SPDX-License-Identifier: MIT
"""The swaps that a workspace holds: changing them after a comparison, and applying them to a model."""

import contextlib
import warnings
from collections.abc import Sequence

import torch
import yaml
from torch import nn

from qx.base.errors import BadInput
from qx.base.files import digest
from qx.base.progress import Progress
from qx.base.yamlfile import load_model
from qx.contract.devices.device import Device, slug
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.records.patch import Patch
from qx.contract.swaps import SWAPS_FOLDER, StoredSwaps, Swap
from qx.contract.workspace import Workspace
from qx.export.library import open_exporter
from qx.export.torch_ops.loading import device_name, has_operators
from qx.inference.closeness import error_of, probes_like
from qx.inference.modules import ModuleT, core_path, fingerprint, is_inside, state_of, without_children
from qx.inference.sites import Site
from qx.inference.swapping import KernelCall, ModuleSwap, Operators, swapped, unswapped
from qx.judge.scope import variant_files

CHECKED_SCALES = (1e-3, 1, 16)
_HEADER = "# Written by `qx torch compare`, and read by `qx.torch.apply`.\n"


def code_of(workspace: Workspace, swap: Swap, device: Device) -> str:
    kernel = workspace.kernel(swap.kernel)
    setting = kernel.routing(device).setting_for(Case(dtype=swap.dtype, shape=swap.dims))
    sources = [workspace.read(path) or "" for path in sorted(variant_files(kernel, setting.variant))]
    return digest("\n".join([setting.label, *sources]).replace("\r\n", "\n"))[:12]


def patch_storing(
    workspace: Workspace, device: Device, model: nn.Module, seen: Sequence[Site], won: Sequence[Swap], experiment: str
) -> Patch:
    """`won` replaces what is stored for the calls that were seen. Swaps for other shapes stay."""
    core = core_path(model)
    names = {"": fingerprint(model), core: fingerprint(model.get_submodule(core))}

    def anchored(path: str) -> tuple[str, str]:
        start = core if is_inside(path, core) else ""
        return names[start], path.removeprefix(start).removeprefix(".")

    def is_judged(swap: Swap) -> bool:
        inputs = tuple((DTYPES[each.dtype].torch, each.shape) for each in swap.inputs)
        return swap.threads in (None, threads) and any((swap.within, path, inputs) in judged for path in swap.modules)

    threads = torch.get_num_threads() if device.traits.is_host else None
    judged = {(*anchored(path), site.inputs) for site in seen for path in site.calls}
    file = f"{SWAPS_FOLDER}/{names[core]}.{slug(device.label)}.yaml"
    old = _read(workspace, file).swaps if workspace.read(file) is not None else []
    swaps = [swap for swap in old if not is_judged(swap)]
    if not won and swaps == old:
        return Patch()
    for swap in won:
        places, code = list(map(anchored, swap.modules)), code_of(workspace, swap, device)
        for within in dict(places):
            modules = [path for name, path in places if name == within]
            found = {"within": within, "modules": modules, "code": code, "threads": threads}
            swaps.append(swap.model_copy(update=found))
    stored = StoredSwaps(device=device.name, architecture=device.architecture, experiment=experiment, swaps=swaps)
    text = yaml.safe_dump(stored.model_dump(mode="json"), sort_keys=False, default_flow_style=None, width=120)
    return workspace.patch_to({file: _HEADER + text if swaps else None})


def with_stored_swaps(model: ModuleT, workspace: Workspace) -> ModuleT:
    files = [_read(workspace, path) for path in workspace.list_folder(SWAPS_FOLDER, ".yaml")]
    wanted = {swap.within for file in files for swap in file.swaps}
    classes = {name.rpartition("-")[0] for name in wanted}
    starts = {path: fingerprint(part) for path, part in model.named_modules() if type(part).__name__ in classes}
    where = next((tensor.device for tensor in state_of(model).values()), torch.get_default_device())
    if not wanted & {*starts.values()} or not has_operators(where):
        return model
    with open_exporter(workspace, device_name(where), Progress()) as exporter:
        device = exporter.device
    here = [file for file in files if (file.device, file.architecture) == (device.name, device.architecture)]
    plain, operators, stale = unswapped(model), Operators(workspace, where), set()
    calls: dict[str, list[KernelCall]] = {}
    for swap in (swap for file in here for swap in file.swaps if swap.within in starts.values()):
        if not _is_current(workspace, swap, device):
            stale.add(f"{swap.kernel} has changed")
            continue
        call = operators.call_for(swap)
        for start in (path for path, name in starts.items() if name == swap.within):
            for path in (".".join(filter(None, [start, inner])) for inner in swap.modules):
                if (agrees := _agrees(plain, path, call, where)) is False:
                    stale.add(f"a module no longer computes {swap.kernel}")
                elif agrees:
                    calls.setdefault(path, []).append(call)
    if stale:
        problem = f"qx leaves out some swaps, since {' and '.join(sorted(stale))}."
        warnings.warn(f"{problem} Run `qx torch compare FILE --apply` again.", stacklevel=3)
    return swapped(plain, calls) if calls else model


def _read(workspace: Workspace, path: str) -> StoredSwaps:
    return load_model(StoredSwaps, workspace.read(path) or "", path)


def _is_current(workspace: Workspace, swap: Swap, device: Device) -> bool:
    """Other code may be slower at this shape, whatever it won elsewhere."""
    with contextlib.suppress(BadInput, KeyError):
        return code_of(workspace, swap, device) == swap.code
    return False


def _agrees(model: nn.Module, path: str, call: KernelCall, device: torch.device) -> bool | None:
    """A fingerprint does not show a module's code or settings. None where the swap is not for weights like these."""
    generator, tolerance = torch.Generator().manual_seed(0), DTYPES[call.swap.dtype].loosest_tolerance
    zeros = [torch.zeros(shape, dtype=dtype, device=device) for dtype, shape in call.inputs]
    try:
        module = without_children(model.get_submodule(path), call.swap.then)
        # The operator would copy such a weight at every call. A mapped checkpoint can leave one misaligned.
        if any(not each.is_contiguous() or each.data_ptr() % each.element_size() for each in state_of(module).values()):
            return None
        for part in module.modules():
            part._forward_hooks.clear()
            part._forward_pre_hooks.clear()
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            for args in (probes_like(zeros, scale, generator) for scale in CHECKED_SCALES):
                if (got := ModuleSwap(module, call).kernels_result(args)) is None:
                    return None
                if error_of(got, module(*args)) > tolerance:
                    return False
    except TypeError:
        return None
    except (AttributeError, RuntimeError, ValueError):
        return False
    return True
