# SPDX-License-Identifier: MIT
"""Defining a kernel's operator in torch.ops. No definition is ever removed, since calling it afterwards would crash."""

import functools
import itertools
from contextlib import ExitStack
from typing import Any

import torch

from qx.contract.workspace import Kernel
from qx.export.names import operator_name
from qx.export.signature import Signature
from qx.export.torch_ops.bridge import Bridge, Describe
from qx.export.torch_ops.gradients import recorded_call
from qx.export.torch_ops.tracing import empty_results

_serial = itertools.count()


class _Operator:
    """One name in torch.ops, whose schemas stay while the code behind them may change."""

    def __init__(self, namespace: str, name: str, signatures: dict[str, Signature]) -> None:
        self.schemas = [signature.schema for signature in signatures.values()]
        self._namespace, self._name, self._code, self._undo = namespace, name, "", ExitStack()
        self._definitions, self._internal = _library(namespace), _library("qx_internal")
        for overload, signature in signatures.items():
            self._definitions.define(self._overload(overload) + signature.schema, tags=[torch.Tag.pt2_compliant_tag])
        self.packet = getattr(getattr(torch.ops, namespace), name)

    def implement(self, bridge: Bridge, kernel: Kernel, describe: Describe, code: str) -> None:
        if code == self._code:
            return
        self._undo.close()
        self._code, fakes = code, _library(self._namespace)
        self._undo.callback(fakes._destroy)
        for overload, signature in _signatures(kernel).items():
            name, recorded = self._overload(overload), f"{self._name}_recorded_{next(_serial)}"
            fake = functools.partial(empty_results, kernel.name, signature)
            torch.library.register_fake(f"{self._namespace}::{name}", fake, lib=fakes)
            call = functools.partial(recorded_call, getattr(self.packet, overload), kernel.name, signature)
            self._internal.define(recorded + signature.schema)
            self._internal.impl(recorded, call, "CompositeImplicitAutograd")
            writes = bool(signature.mutated)
            self._undo.callback(bridge.bind(self._namespace, name, f"qx_internal::{recorded}", describe, writes=writes))

    def _overload(self, overload: str) -> str:
        return self._name if overload == "default" else f"{self._name}.{overload}"


_operators: dict[tuple[str, str], _Operator] = {}


def register(bridge: Bridge, kernel: Kernel, describe: Describe, lasting: str, latest: str) -> None:
    """The namespace `lasting` is this code's alone. In `latest`, it replaces an earlier kernel of its name."""
    name, signatures, packet = operator_name(kernel.name), _signatures(kernel), None
    for namespace in (lasting, latest):
        if (namespace, name) not in _operators:
            _operators[namespace, name] = _Operator(namespace, name, signatures)
        operator = _operators[namespace, name]
        if operator.schemas == [signature.schema for signature in signatures.values()]:
            operator.implement(bridge, kernel, describe, lasting)
            packet = operator.packet
    # Where the earlier kernel took other arguments, the name leads to the lasting operator.
    setattr(getattr(torch.ops, latest), name, packet)


def _signatures(kernel: Kernel) -> dict[str, Signature]:
    signatures = {"default": Signature(kernel.contract)}
    if any(argument.may_alias for argument in kernel.contract.arguments.values()):
        signatures["into"] = Signature(kernel.contract, takes_outputs=True)
    return signatures


def _library(namespace: str) -> Any:
    return torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
