# SPDX-License-Identifier: MIT
"""How a run is told to stop, and how it closes in order when its terminal is gone."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, TextIO


def stop_on_signals() -> None:
    """SIGTERM and a hang-up act as Ctrl-C, which the recorder holds back while it writes."""
    # Until `conduct` can answer with a summary. An interrupted import of torch would end in a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    # A shell's `&` leaves SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # Under nohup the user wants the run to go on.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        threading.Thread(target=_interrupt_on_hang_up, daemon=True).start()
    sys.stdout, sys.stderr = _Unheard(sys.stdout), _Unheard(sys.stderr)


def _interrupt_on_hang_up() -> None:
    """Only once: the shell and the kernel each send one, and the second would break off the closing."""
    signal.sigwait([signal.SIGHUP])
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


class _Unheard:
    """A stream that goes to /dev/null once its terminal or its pipe's reader is gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._was_terminal = stream, stream.isatty()

    def write(self, text: str) -> int:
        self._even_if_gone(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._even_if_gone(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _even_if_gone(self, work: Callable[[], object]) -> None:
        try:
            work()
        except OSError as error:
            # EIO from a file is a failing disk, which has to be told.
            is_terminal = error.errno == errno.EIO and self._was_terminal
            if error.errno != errno.EPIPE and not is_terminal:
                raise
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)
