# SPDX-License-Identifier: MIT
"""Times that cannot be true, whatever the comparison says."""

from qx.contract.devices.device import Device, Roofline
from qx.contract.records.experiment import CaseTiming

# The probe uses the vector units in f32. Packed 16-bit arithmetic doubles that; matrix engines give far more.
VECTOR_SLACK, MATRIX_SLACK = 4, 64
CLOCK_SLACK, CLOCK_SLACK_US = 1.05, 5
HIDDEN_TIME_US = 50


def beyond_roofline(timing: CaseTiming, roofline: Roofline, device: Device) -> str | None:
    side = timing.candidate or timing.baseline
    gbps, gflops = (amount / side.median_us / 1e3 for amount in (timing.bytes_moved, timing.flops))
    ceiling = roofline.bandwidth_at(timing.bytes_moved)
    if gbps > ceiling * device.traits.bandwidth_slack:
        return f"{gbps:.0f} GB/s at {timing.case.label} is beyond the measured {ceiling:.0f} GB/s"
    if gflops > roofline.gflops * (MATRIX_SLACK if device.xmx else VECTOR_SLACK):
        return f"{gflops:.0f} GFLOP/s at {timing.case.label} is beyond the measured {roofline.gflops:.0f} GFLOP/s"
    return None


def clocks_disagree(timing: CaseTiming) -> str | None:
    old, new = timing.baseline, timing.candidate or timing.baseline
    for side in (old, new):
        if side.median_us > side.host_median_us * CLOCK_SLACK + CLOCK_SLACK_US:
            return f"at {timing.case.label} the device's clock gives more time than the host's"
    saved = old.median_us - new.median_us
    unseen = (new.host_median_us - new.median_us) - (old.host_median_us - old.median_us)
    if saved > 0 and unseen > max(HIDDEN_TIME_US, saved / 2, old.median_us / 20):
        return f"at {timing.case.label} the host's clock does not see the time that the device's clock saves"
    return None
