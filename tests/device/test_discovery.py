# SPDX-License-Identifier: MIT
import pytest

from qx.base.errors import BadInput, NeedsPerson
from qx.contract.settings import Settings
from qx.device.checkup import disagreements
from qx.device.discovery import choose_device, devices_from
from qx.device.torch_device import torch_device_for
from support import CPU_REPORT

ARC = CPU_REPORT | {
    "name": "Intel(R) Arc(TM) Pro B60 Graphics",
    "is_cpu": False,
    "is_gpu": True,
    "backend": "level_zero",
    "matrix_fp16": True,
    "matrix_bf16": True,
    "eu_count": 160,
}
DEVICES = devices_from([ARC | {"backend": "opencl"}, CPU_REPORT, ARC, ARC])


def test_each_card_is_listed_once_with_its_own_selector():
    assert [(device.selector, device.tier) for device in DEVICES] == [
        ("level_zero:0", "xmx_bf16"),
        ("level_zero:1", "xmx_bf16"),
        ("opencl:1", "simd_fp16"),
    ]


def test_a_target_is_a_class_or_a_model():
    assert choose_device(DEVICES, Settings(targets=["Arc Pro B60"]), None, True) == DEVICES[0]
    assert choose_device(DEVICES, Settings(targets=["CPU"]), None, True) == DEVICES[2]
    assert choose_device(DEVICES, Settings(), "level_zero:1", True) == DEVICES[1]


def test_a_missing_target_never_falls_back_silently():
    with pytest.raises(NeedsPerson, match="--device cpu"):
        choose_device(DEVICES[2:], Settings(), None, need_target=True)
    assert choose_device(DEVICES[2:], Settings(), "cpu", need_target=True) == DEVICES[2]


def test_the_tier_may_be_lowered_and_never_raised(monkeypatch):
    monkeypatch.setenv("QX_TIER", "simd_fp32")
    assert choose_device(DEVICES, Settings(), None, True).lacks(["xmx", "fp16", "simd_fp32"]) == ["xmx", "fp16"]
    monkeypatch.setenv("QX_TIER", "xmx_bf16")
    with pytest.raises(BadInput, match="would raise the tier"):
        choose_device(DEVICES, Settings(), "cpu", True)


def test_torch_is_a_second_witness():
    capability = {"has_fp16": True, "gpu_eu_count": 128, "sub_group_sizes": [8, 16, 32], "name": "any"}
    assert disagreements(DEVICES[0], capability) == ["eu_count is 160 for SYCL and 128 for torch.xpu"]


def test_an_intel_gpu_without_torch_xpu_names_the_remedy(monkeypatch):
    monkeypatch.setattr("torch.xpu.device_count", lambda: 0)
    with pytest.raises(NeedsPerson, match=r"pip install .*xpu"):
        torch_device_for(DEVICES[0])
