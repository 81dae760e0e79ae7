# SPDX-License-Identifier: MIT
"""One device, as `qx doctor` shows it."""

from typing import Any


def describe_device(report: dict[str, Any]) -> str:
    def yes_or_no(name: str) -> str:
        return f"{'XMX' if name == 'xmx' else name} {'yes' if report[name] else 'no'}"

    optional = {
        "eu_count": "{} EUs",
        "simd_width": "SIMD width {}",
        "subslices": "{} subslices",
        "bandwidth_gbps": "{:.0f} GB/s stated",
    }
    hardware = [
        f"{report['compute_units']} compute units",
        *(text.format(report[name]) for name, text in optional.items() if report[name]),
    ]
    roofline = report["roofline"]
    sub_groups = ", ".join(map(str, report["sub_group_sizes"]))
    rows = {
        "class": f"{report['device_class']} ({report['selector']}, driver {report['driver']})",
        "tier": report["tier"],
        "features": ", ".join(map(yes_or_no, ("fp16", "fp64", "bf16", "atomic64", "xmx", "integrated"))),
        "groups": f"work-groups up to {report['max_work_group']}, sub-groups of {sub_groups}",
        "memory": f"{report['local_memory_bytes'] >> 10} KiB local, {report['global_memory_bytes'] >> 20} MiB global",
        "hardware": ", ".join(hardware),
        "self-test": report["self_test"],
        "roofline": roofline
        and "{bandwidth_gbps} GB/s, {gflops} GFLOP/s in f32, {launch_us} us a launch".format(**roofline),
        "matrices": roofline and roofline["matrix_gflops"] and f"{roofline['matrix_gflops']} GFLOP/s in bf16",
        "parity": report["parity"],
        "warning": "; ".join(report["torch_disagrees"]),
        "advice": report.get("advice"),
        "problem": report["problem"],
    }
    label = report["name"] + (f" ({report['architecture']})" if report["architecture"] else "")
    return "\n".join([label, *(f"  {name:<10} {value}" for name, value in rows.items() if value)])
