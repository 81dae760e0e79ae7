# SPDX-License-Identifier: MIT
"""A workspace's files, as they are on disk or as a patch would leave them."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from qx.base.errors import BadInput, unknown
from qx.base.files import find_root, read_source, read_text
from qx.base.limits import SOURCE_BYTES, TENSOR_ELEMENTS, YAML_BYTES
from qx.base.yamlfile import Location, line_of, load_model
from qx.contract.devices.device import Device, slug
from qx.contract.frozen_paths import require_matches
from qx.contract.kernels.kernel import Case, Contract, Shapes
from qx.contract.kernels.knobs import knob_places
from qx.contract.kernels.route_authors import is_written_for
from qx.contract.kernels.routes import Route, RouteRule, Setting
from qx.contract.records.patch import FileChange, Patch
from qx.contract.rules import Rules
from qx.contract.settings import Settings
from qx.cpp.suffixes import C_SUFFIX, CPP_SUFFIXES

BLANK = "TODO"
_OWN_BUILD_FILES = (".gitignore", "scratch", "traces", "export", "report.html")


def draft_path(name: str) -> str:
    return f"kernels/{name}/kernel.draft.yaml"


def blanks_in(workspace: "Workspace", path: str) -> list[str]:
    """Each line of a draft or its reference that is still to be filled in. A YAML comment alone is none."""
    lines = enumerate((workspace.read(path) or "").split("\n"), 1)
    pattern = rf"^[^#]*\b{BLANK}\b" if path.endswith(".yaml") else rf"\b{BLANK}\b"
    return [f"{path}:{number}: {line.strip()}" for number, line in lines if re.search(pattern, line)]


def build_ignores(root: Path, settings: Settings) -> str:
    """The text of build/.gitignore. Where the folder holds files of the user's, it names only qx's."""
    own = [*_OWN_BUILD_FILES, *settings.profiles]
    is_shared = any(entry.name not in own for entry in root.glob("build/*"))
    return "".join(f"/{name}\n" for name in own) if is_shared else "*\n"


@lru_cache(maxsize=256)
def _parsed_route(text: str, path: str) -> Route:
    return load_model(Route, text, path)


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: Settings
    overlay: Mapping[str, str | None] = field(default_factory=dict)
    timed_at: Mapping[str, Sequence[Shapes]] = field(default_factory=dict)
    """By kernel, shapes that take the place of its priority shapes, which then only must not get worse."""

    @classmethod
    def find(cls, start: Path) -> "Workspace":
        root = find_root(start)
        if not root:
            raise BadInput(
                f"{start}: no qx.yaml here or above. Run `qx init DIR`, or name a workspace with `qx -C DIR`."
            )
        settings = load_model(Settings, read_text(root / "qx.yaml", YAML_BYTES), "qx.yaml")
        require_matches(root, settings.frozen)
        return cls(root, settings)

    def read(self, path: str) -> str | None:
        if path in self.overlay:
            return self.overlay[path]
        limit = YAML_BYTES if path.endswith(".yaml") else SOURCE_BYTES
        read = read_source if path.endswith((*CPP_SUFFIXES, C_SUFFIX)) else read_text
        return read(self.root / path, limit) if (self.root / path).is_file() else None

    def list_folder(self, folder: str, suffix: str) -> list[str]:
        on_disk = {f"{folder}/{path.name}" for path in (self.root / folder).glob(f"*{suffix}")}
        patched = {path for path in self.overlay if posixpath.dirname(path) == folder and path.endswith(suffix)}
        return sorted(path for path in on_disk | patched if self.overlay.get(path, "") is not None)

    def patched(self, patch: Patch) -> "Workspace":
        return replace(self, overlay={**self.overlay, **patch.after})

    def patch_to(self, contents: Mapping[str, str | None]) -> Patch:
        """The patch that gives these files these contents. Files that already have them are left out."""
        changes = [FileChange(path=path, before=self.read(path), after=after) for path, after in contents.items()]
        return Patch(files=[change for change in changes if change.before != change.after])

    def kernel_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("kernels/*/kernel.yaml"))

    def has_kernel(self, name: str) -> bool:
        return bool(name) and "/" not in name and self.read(f"kernels/{name}/kernel.yaml") is not None

    def kernels(self, names: Sequence[str]) -> list["Kernel"]:
        """Those named, or all."""
        kernels = [self.kernel(name) for name in dict.fromkeys(names or self.kernel_names())]
        for draft in (kernel for kernel in kernels if kernel.is_draft):
            raise BadInput(
                f"{draft.contract_path} is only a draft. Have it accepted with `qx kernel add {draft.name}`."
            )
        if not kernels:
            raise BadInput(f"{self.root}: this workspace has no kernel. Add one with `qx kernel add`.")
        return kernels

    def implemented_kernels(self, names: Sequence[str]) -> list["Kernel"]:
        """Those named, or all that have a variant."""
        kernels = self.kernels(names)
        found = [kernel for kernel in kernels if kernel.contract.variants]
        for kernel in kernels if names or not found else ():
            kernel.require_variant()
        return found

    def kernel(self, name: str) -> "Kernel":
        """Where there is no contract yet, its draft, so that code which fails under it can be gated and repaired."""
        path = f"kernels/{name}/kernel.yaml"
        is_draft = "/" not in name and self.read(path) is None
        text = None if "/" in name else self.read(path := draft_path(name) if is_draft else path)
        if text is None:
            raise unknown("kernel", name, self.kernel_names())
        if blanks := is_draft and blanks_in(self, path):
            raise BadInput(f"{blanks[0]}\nThe draft still has blanks. Fill them in, then run `qx kernel add {name}`.")
        contract = load_model(Contract, text, path)
        if shapes := self.timed_at.get(name):
            contract = contract.model_copy(
                update={"priority": [*shapes], "guards": [*contract.priority, *contract.guards]}
            )
        kernel = Kernel(name, self, contract, is_draft)
        kernel.check_files()
        return kernel


@dataclass(frozen=True)
class Kernel:
    name: str
    workspace: Workspace
    contract: Contract
    is_draft: bool = False

    @property
    def folder(self) -> str:
        return f"kernels/{self.name}"

    @property
    def contract_path(self) -> str:
        return draft_path(self.name) if self.is_draft else f"{self.folder}/kernel.yaml"

    @property
    def reference_path(self) -> str:
        return f"{self.folder}/reference.py"

    @property
    def gpu_baselines_path(self) -> str:
        return f"{self.folder}/gpu_baselines.py"

    @property
    def rules(self) -> Rules:
        return self.workspace.settings.rules.tightened_by(self.contract.rules)

    def shapes_with(self, sizes: Mapping[str, int]) -> Shapes:
        """The first priority shape with these sizes, in each dtype in which it is legal."""
        contract = self.contract
        for name in sorted(sizes.keys() - contract.dims.keys()):
            raise unknown(f"dimension of {self.name}", name, contract.dims)
        cases = contract.cases_at(Shapes(shape=contract.priority[0].shape | dict(sizes)), 1)
        legal = [case for case in cases if min(sizes.values()) >= 0 and contract.is_legal(case)]
        if not legal or not 0 < contract.element_count(legal[0]) <= TENSOR_ELEMENTS:
            raise BadInput(
                f"{cases[0].label} is empty, too large, or not legal under {self.contract_path}. Give other sizes."
            )
        return Shapes(shape=legal[0].shape, dtypes=[case.dtype for case in legal])

    def require_variant(self) -> None:
        if not self.contract.variants:
            raise BadInput(
                f"{self.contract_path} has no variant yet, so torch does its work. "
                f"Add one with `qx try {self.name} --source FILE --apply`, or let `qx run --beam` write one."
            )

    def source_path(self, variant: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, self.contract.variants[variant].source))

    def source(self, variant: str) -> str:
        return self.workspace.read(self.source_path(variant)) or ""

    def route_path(self, device: Device) -> str:
        """Named after the device, and after its architecture too where another model of that name came first."""
        plain, longer = (f"{self.folder}/routes/{slug(name)}.yaml" for name in (device.name, device.label))
        if longer != plain and self.workspace.read(longer) is not None:
            return longer
        text = self.workspace.read(plain)
        if text is None or is_written_for(device, _parsed_route(text, plain), self.workspace.root, plain):
            return plain
        # The record of a device from before architectures were named has none to add.
        return longer if longer != plain else f"{self.folder}/routes/{device.slug}-other.yaml"

    def routes(self) -> dict[str, Route]:
        """Every device's, by path."""
        return {path: self._route(path) for path in self.workspace.list_folder(f"{self.folder}/routes", ".yaml")}

    def complete(self, setting: Setting) -> Setting:
        """`setting` with the source's own value for each knob that it leaves out, so equal code compares equal."""
        knobs = {name: place.value for name, place in knob_places(self, setting.variant).items()}
        return Setting(variant=setting.variant, knobs=knobs | setting.knobs)

    def permits(self, setting: Setting, case: Case, device: Device) -> bool:
        variant = self.contract.variants[setting.variant]
        return not device.lacks(variant.requires) and variant.permits(
            {**case.values, **device.formula_values(), **setting.knobs}
        )

    def routing(self, device: Device) -> "Routing":
        """This model's route; else that of another model of its class; else the contract's default."""
        own = self.route_path(device)
        paths = self.workspace.list_folder(f"{self.folder}/routes", ".yaml") if self.contract.routed else []
        if own in paths:
            return Routing(self, device, self._route(own), own)
        lenders = {path: route for path in paths if (route := self._route(path)).device_class == device.device_class}
        if lenders:
            path, route = min(lenders.items(), key=lambda each: (_unlikeness(each[1], device), each[0]))
            model = route.architecture or "another architecture"
            lender = f"{route.device} ({model})" if route.device == device.name else route.device
            return Routing(self, device, route, f"{path}, borrowed from {lender}")
        route = Route(device=device.name, device_class=device.device_class)
        if not self.contract.variants:
            return Routing(self, device, route, "torch, since it has no variant")
        if variants := " or ".join(rule.variant for rule in self.class_rules(device.device_class)):
            return Routing(self, device, route, f"the contract's default for {device.device_class}, {variants}")
        return Routing(self, device, route, f"the contract's default, {self.contract.default}")

    def class_rules(self, device_class: str) -> list[RouteRule]:
        """The contract's defaults for a class of device."""
        first = self.contract.class_defaults.get(device_class)
        return [RouteRule(variant=each.variant, knobs=each.knobs) for each in (first.in_order if first else [])]

    def check_files(self) -> None:
        if self.workspace.read(self.reference_path) is None:
            raise BadInput(f"{self.reference_path}: missing. Write it, with the functions `oracle` and `parity`.")
        for name, variant in self.contract.variants.items():
            path = self.source_path(name)
            if path.startswith(("../", "/")) or self.workspace.read(path) is None:
                problem = f"{path} is no file of this workspace. Give a path relative to {self.folder}"
                raise self._error(self.contract_path, ["variants", name, "source"], problem)
            for knob in sorted(variant.knobs.keys() - knob_places(self, name).keys()):
                declared = f"`constexpr int {knob} = 4;` or `#define {knob} 4`"
                problem = f"{path} has no such constant. Declare it there, as in {declared}, or name it in `call`"
                raise self._error(self.contract_path, ["variants", name, "knobs", knob], problem)

    def _route(self, path: str) -> Route:
        route = _parsed_route(self.workspace.read(path) or "", path)
        variants = self.contract.variants
        for index, rule in enumerate(route.rules):
            if rule.variant not in variants:
                problem = f"{self.contract_path} has no such variant. Use one of: {', '.join(variants)}"
                raise self._error(path, ["rules", index, "variant"], problem)
            for name in (rule.knobs.keys() - variants[rule.variant].knobs) | (rule.shape.keys() - self.contract.dims):
                problem = f"{name!r} is not declared in {self.contract_path}. Declare it there, or remove it here"
                raise self._error(path, ["rules", index], problem)
        return route

    def _error(self, path: str, location: Location, problem: str) -> BadInput:
        line = line_of(self.workspace.read(path) or "", location)
        return BadInput(f"{path}:{line}: {'.'.join(map(str, location))}: {problem}.")


def _unlikeness(route: Route, device: Device) -> tuple[bool, ...]:
    """A route that names no architecture may well be of this one, so it goes before one that names another."""
    same_architecture = bool(device.architecture) and route.architecture == device.architecture
    return not same_architecture, slug(route.device) != device.slug, bool(route.architecture)


@dataclass(frozen=True)
class Routing:
    """What one kernel runs on one device."""

    kernel: Kernel
    device: Device
    route: Route
    origin: str

    @property
    def is_own(self) -> bool:
        """Whether the route was measured on this model of device."""
        return self.origin == self.kernel.route_path(self.device)

    @property
    def rules(self) -> list[RouteRule]:
        """The route's, and then the contract's default for this class of device."""
        return [*self.route.rules, *self.kernel.class_rules(self.device.device_class)]

    def setting_for(self, case: Case) -> Setting:
        if not self.kernel.contract.variants:
            return Setting(variant="torch")
        for rule in self.rules:
            if rule.matches(case) and self.kernel.permits(
                setting := self.kernel.complete(rule.setting), case, self.device
            ):
                return setting
        return self.kernel.complete(Setting(variant=self.kernel.contract.default))
