# SPDX-License-Identifier: MIT
"""Which records are of one model of device. A name is not enough: two architectures may share it."""

from collections import defaultdict
from collections.abc import Sequence

from qx.contract.devices.device import Device
from qx.contract.records.experiment import Experiment


def ran_on(record: Experiment, device: Device) -> bool:
    """A person's note has no environment, and goes by the name."""
    then = record.environment
    return record.device == device.name and (then is None or then.device.is_same_model(device))


def device_labels(history: Sequence[Experiment]) -> dict[str, str]:
    """By experiment id: the device's name, and where several models have that name, what tells them apart."""
    seen: dict[str, dict[tuple[object, ...], Device]] = defaultdict(dict)
    for record in history:
        if record.environment:
            seen[record.device].setdefault(_key(record.environment.device), record.environment.device)
    of_device = {name: _labels(name, list(devices.values())) for name, devices in seen.items()}
    labels: dict[str, str] = {}
    newest: dict[str, str] = {}
    for record in history:
        if record.environment:
            newest[record.device] = of_device[record.device][_key(record.environment.device)]
        referred = (labels[earlier] for earlier in record.refers_to if earlier in labels and not record.environment)
        labels[record.id] = next(referred, newest.get(record.device, record.device))
    return labels


def _key(device: Device) -> tuple[object, ...]:
    return device.architecture, *device.silicon


def _labels(name: str, devices: Sequence[Device]) -> dict[tuple[object, ...], str]:
    known_first = sorted(devices, key=lambda device: device.architecture is None)
    marks = {}
    for device in devices:
        model = next(filter(device.is_same_model, known_first))
        marks[_key(device)] = model.architecture or " ".join(str(part) for part in model.silicon if part) or "older"
    is_shared = len(set(marks.values())) > 1
    return {key: f"{name} ({mark})" if is_shared else name for key, mark in marks.items()}
