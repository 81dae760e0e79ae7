# SPDX-License-Identifier: MIT
"""The part of the records that a reader asks for with --since, --kernel and --device."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from qx.base.duration import parse_duration
from qx.base.errors import BadInput, unknown
from qx.contract.records.experiment import Experiment, now
from qx.contract.settings import names_device
from qx.review.history import ReviewHistory


@dataclass(frozen=True)
class Selection:
    since: datetime | None = None
    kernel: str | None = None
    devices: frozenset[str] | None = None
    """As `ReviewHistory.device_of` names them."""

    @classmethod
    def of(cls, history: ReviewHistory, since: str | None, kernel: str | None, device: str | None) -> "Selection":
        kernels = {*history.workspace.kernel_names(), *(each.kernel for each in history.experiments if each.kernel)}
        if kernel is not None and kernel not in kernels:
            raise unknown("kernel", kernel, kernels)
        start = None if since is None else _start(since, history)
        return cls(start, kernel, None if device is None else _devices(device, history))

    def covers(self, experiment: Experiment, device: str) -> bool:
        is_recent = self.since is None or experiment.finished >= self.since
        return is_recent and self.kernel in (None, experiment.kernel) and device in (self.devices or [device])

    @property
    def words(self) -> str:
        """Empty where everything is selected."""
        parts = [
            self.kernel and f"of {self.kernel}",
            self.devices and f"on {' and '.join(sorted(self.devices))}",
            self.since and f"since {self.since:%Y-%m-%d %H:%M}",
        ]
        return " ".join(part for part in parts if isinstance(part, str))


def _start(text: str, history: ReviewHistory) -> datetime:
    typed, midnight = text.strip().lower(), now().replace(hour=0, minute=0, second=0, microsecond=0)
    if typed in ("today", "yesterday"):
        return midnight - timedelta(days=typed == "yesterday")
    for experiment in history.experiments:
        if typed in (experiment.id.lower(), experiment.run.lower()) and typed:
            return experiment.finished
    with suppress(BadInput, OverflowError):
        return now() - timedelta(seconds=parse_duration(typed.removesuffix("ago")))
    with suppress(ValueError, OverflowError):
        if typed[2:3] == ":" or typed[1:2] == ":":
            clock = time.fromisoformat(typed.zfill(len("00:00")))
            moment = datetime.combine(midnight.date(), clock).astimezone()
            return moment - timedelta(days=moment > now())
        return datetime.fromisoformat(typed.upper()).astimezone()
    raise BadInput(
        f"--since {text!r}: not a time. Write it as in 12h, 18:00, yesterday, 2026-03-04 or '2026-03-04 18:00', "
        "or give the id of a run or an experiment."
    )


def _devices(name: str, history: ReviewHistory) -> frozenset[str]:
    known = {history.device_of(each): each.environment.device for each in history.experiments if each.environment}
    exact = [label for label, device in known.items() if name.lower() in (label.lower(), device.label.lower())]
    fitting = exact or [label for label, device in known.items() if names_device(name, device)]
    if known and not fitting:
        raise BadInput(f"--device {name}: no record is from such a device. Use one of: {', '.join(known)}.")
    return frozenset(fitting)
