# SPDX-License-Identifier: MIT
"""The model and the inputs that a file defines, on a device: running it, and timing one run."""

import contextlib
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from qx.adopt.modules.example import brief
from qx.adopt.modules.loading import load_module
from qx.base.errors import BadInput, QxError

Forward = Callable[..., Any]


class ModelFile:
    def __init__(self, path: Path, device: torch.device) -> None:
        torch.manual_seed(0)
        example = load_module(path, device="cpu")
        self.path, self.device = path, device
        self.model = example.module.eval().to(device)
        self.inputs = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), tuple(example.args))
        self._backend = torch.get_device_module(device)

    def now_ns(self) -> int:
        """Once the device has finished what it was given."""
        self._backend.synchronize()
        return time.perf_counter_ns()

    def outputs(self, forward: Forward) -> list[torch.Tensor]:
        """With the same random numbers each time, so that a model that samples can be checked."""
        torch.manual_seed(0)
        leaves = pytree.tree_leaves(self._run(forward)[0])
        return [torch.as_tensor(leaf).clone() for leaf in leaves if isinstance(leaf, torch.Tensor | int | float)]

    def time_ns(self, forward: Forward) -> int:
        return self._run(forward)[1]

    def _run(self, forward: Forward) -> tuple[Any, int]:
        # A model may write to its inputs.
        inputs = pytree.tree_map_only(torch.Tensor, torch.Tensor.clone, self.inputs)
        try:
            with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
                started = self.now_ns()
                result = forward(*inputs)
                return result, self.now_ns() - started
        except QxError:
            raise
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            frames = traceback.extract_tb(error.__traceback__)
            line = [1, *(frame.lineno for frame in frames if frame.filename == str(self.path))][-1]
            raise BadInput(
                f"{self.path}:{line}: {brief(error)}. Check that the model runs on `get_inputs()`, again and again."
            ) from error
