# SPDX-License-Identifier: MIT
"""Letting a recording finish before a signal ends the command."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupt_held_back() -> Iterator[None]:
    """Ctrl-C, `kill` or a hang-up takes effect afterwards. A second Ctrl-C or `kill` does so at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def remember(number: int, _: object) -> None:
        received.append(number)
        # One closed terminal sends several hang-ups, and nobody is there to be impatient.
        for impatient in previous.keys() - {signal.SIGHUP}:
            signal.signal(impatient, previous[impatient])

    # One that is ignored, as under nohup, stays so for the hooks too.
    heeded = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {number: handler for number in heeded if (handler := signal.getsignal(number)) != signal.SIG_IGN}
    try:
        for number in previous:
            signal.signal(number, remember)
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    for each in dict.fromkeys(received):
        signal.raise_signal(each)
