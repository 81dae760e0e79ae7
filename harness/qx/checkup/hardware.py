# SPDX-License-Identifier: MIT
"""The checks of a device that need no kernel of the library."""

import subprocess
import sys

import torch

from qx.checkup.checks import CheckFails, NotApplicable
from qx.device.checkup import disagreements, driver_problem, missing_matrix_engines
from qx.device.clock import clock_fault, own_clock, read_clocks
from qx.device.session import DeviceSession, Machine
from qx.device.torch_device import torch_device_for

_CHILD_S = 900


def driver(machine: Machine) -> str:
    if problem := driver_problem(machine.devices):
        raise CheckFails(*problem)
    return "; ".join(f"{each.label} on {each.backend}, driver {each.driver}" for each in machine.devices) + "."


def sandbox(machine: Machine) -> str:
    if not machine.compiler.sandbox.bwrap:
        raise CheckFails(f"There is none: {machine.compiler.sandbox.refusal}.")
    return "The compiler and the workers run under bubblewrap."


def self_test(session: DeviceSession) -> str:
    session.self_test()
    return "A kernel with a group reduction gives exact results."


def runtime(session: DeviceSession) -> str:
    if problem := missing_matrix_engines(session.device):
        raise CheckFails(*problem)
    return f"It gives {session.device.label} the tier {session.device.tier}."


def same_card(session: DeviceSession) -> str:
    device, there = session.device, torch_device_for(session.device)
    if torch.arange(100.0, device=there).sum().item() != 4950:
        raise CheckFails(f"torch computes a wrong sum on {there}.")
    if device.traits.torch_uses_sycl:
        capability = torch.get_device_module(there).get_device_capability(there)
        if differences := disagreements(device, capability):
            raise CheckFails(f"{'; '.join(differences)}.", "Use the torch that was built with the compiler's oneAPI.")
    return f"torch {torch.__version__} computes on this device, as {there}."


def clocks(session: DeviceSession) -> str:
    with session.hold(alone=True), session.start() as worker:
        short, long = read_clocks(session.ready(worker, timed=True), session.device)
    readings = (
        f"One element takes {short.device_us:.1f} us by the device's {own_clock(session.device)} clock and "
        f"{short.host_us:.1f} by the host's; a long kernel {long.device_us:.0f} and {long.host_us:.0f}."
    )
    if fault := clock_fault(short, long, queues_ahead=session.is_cold):
        raise CheckFails(f"The device's timer is unsound: {fault}. {readings} qx times with the {session.clock} clock.")
    return readings


def roofline(session: DeviceSession) -> str:
    found = session.roofline()
    matrices = f", {found.matrix_gflops} in bf16 matrices" if found.matrix_gflops else ""
    return f"{found.bandwidth_gbps} GB/s, {found.gflops} GFLOP/s in f32{matrices}, {found.launch_us} us a launch."


def torch_compile(session: DeviceSession) -> str:
    if session.device.traits.is_host:
        raise NotApplicable("Only on a GPU does it need a driver's headers.")
    with session.hold(alone=False):
        in_own_process("compile_something", str(torch_device_for(session.device)))
    return "A compiled function, as `qx bench` times it, gives eager's result."


def in_own_process(function: str, *arguments: str) -> None:
    """Calls a function of qx.checkup.in_torch, whose crash must not end the checks."""
    program = f"import sys; from qx.checkup.in_torch import {function}; {function}(*sys.argv[1:])"
    command = [sys.executable, "-P", "-c", program, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_CHILD_S)
    if finished.returncode:
        said = [
            line for line in finished.stderr.splitlines() if line.strip() and not line.startswith((" ", "Traceback"))
        ]
        raise CheckFails(f"Python ended with status {finished.returncode}. {' '.join(said)[-1500:]}")
