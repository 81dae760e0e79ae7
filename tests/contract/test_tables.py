# SPDX-License-Identifier: MIT
import pytest

from qx.adopt.functions.signature import dtype_named
from qx.contract.devices.device_classes import DEVICE_CLASSES
from qx.contract.kernels.dtypes import DTYPES


@pytest.mark.parametrize("name", DTYPES)
def test_a_dtype_agrees_with_torch_and_is_known_by_its_cpp_name(name):
    element = DTYPES[name]
    assert (element.torch.itemsize, element.torch.is_floating_point) == (element.itemsize, not element.is_integer)
    assert dtype_named(element.cpp) == ("u8" if element.is_fp8 else name)


@pytest.mark.parametrize(
    ("target", "classes"),
    [
        ("spir64", ["intel-gpu", "cpu"]),
        ("intel_gpu_pvc", ["intel-gpu"]),
        ("nvidia_gpu_sm_80", ["nvidia-gpu"]),
        ("spir64_gen", []),
        ("intel_gpu_pvc,spir64", []),
    ],
)
def test_which_classes_run_a_target(target, classes):
    assert [name for name, traits in DEVICE_CLASSES.items() if traits.runs(target)] == classes
