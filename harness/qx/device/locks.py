# SPDX-License-Identifier: MIT
"""One lock per device for the whole machine. The kernel releases it with its holder, so none is ever stale."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from qx.base.progress import Progress
from qx.contract.devices.device import Device, slug
from qx.contract.devices.device_classes import HOST_CLASS

# Not TMPDIR, which differs between users and sessions.
LOCK_FOLDER = Path("/tmp")
PATIENCE_S = 5


def lock_name(device: Device) -> str:
    return HOST_CLASS if device.traits.is_host else slug(device.uuid or f"{device.name} {device.selector}")


@contextlib.contextmanager
def hold(name: str, progress: Progress, *, alone: bool) -> Iterator[None]:
    """Timing holds a device alone. Untimed work shares it, and compiles share the CPU."""
    with _opened(f"{name}-queue") as queue, _opened(name) as lock:
        # Whoever waits keeps the queue, so that a stream of sharers cannot starve a timing.
        _acquire(queue, fcntl.LOCK_EX, progress)
        _acquire(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, progress)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@contextlib.contextmanager
def _opened(name: str) -> Iterator[int]:
    path = LOCK_FOLDER / f"qx-{name}.lock"
    with contextlib.suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o444)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, mode: int, progress: Progress) -> None:
    started = time.monotonic()
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        progress.check()
        if time.monotonic() - started > PATIENCE_S:
            progress.stage("waiting for another qx to release the device")
        time.sleep(0.02)
