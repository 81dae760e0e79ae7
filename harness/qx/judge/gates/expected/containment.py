# SPDX-License-Identifier: MIT
"""Runs a user's Python so that it cannot print into qx's output, exit for qx, or outlast its time."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from qx.base.errors import BadInput, OutOfTime, QxError
from qx.base.progress import Progress

ResultT = TypeVar("ResultT")
POLL_S = 0.25
# Work that the budget cuts short after so long is named, since it may be what used the budget up.
SLOW_S = 5
# A thread that is still inside torch when Python ends aborts the process.
UNWIND_S = 3


class UserCodeRaised(Exception):
    """Its cause is what the code raised, be it SystemExit."""


class _Redirection:
    """Several devices' threads may be inside at once, so the last to leave restores what the first found."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._found = sys.stdout, os._exit
                sys.stdout, vars(os)["_exit"] = sys.stderr, sys.exit
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                sys.stdout, vars(os)["_exit"] = self._found


_REDIRECTION = _Redirection()


class _Overdue(BaseException):
    """Passes through the user's `except Exception`. Its cause is qx's error."""


def run_contained(action: Callable[[], ResultT], name: str, limit_s: float, progress: Progress) -> ResultT:
    started = time.monotonic()

    def check_time(*_: object) -> None:
        try:
            _check_time(name, time.monotonic() - started, limit_s, progress)
        except QxError as error:
            raise _Overdue from error

    run = _run_with_alarm if threading.current_thread() is threading.main_thread() else _run_in_thread
    try:
        with _REDIRECTION:
            return run(action, check_time)
    except _Overdue as overdue:
        raise overdue.__cause__ or overdue from None
    except QxError:
        raise
    except (Exception, SystemExit) as error:
        raise UserCodeRaised from error


def _run_with_alarm(action: Callable[[], ResultT], check_time: Callable[..., None]) -> ResultT:
    handler = signal.signal(signal.SIGALRM, check_time)
    timer = signal.setitimer(signal.ITIMER_REAL, POLL_S, POLL_S)
    try:
        return action()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _run_in_thread(action: Callable[[], ResultT], check_time: Callable[..., None]) -> ResultT:
    """A signal reaches only the main thread. Any other waits for a thread that it can abandon."""
    outcome: Future[ResultT] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while wait([outcome], POLL_S).not_done:
            check_time()
    finally:
        if not outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
            thread.join(UNWIND_S)
    return outcome.result()


def _check_time(name: str, taken_s: float, limit_s: float, progress: Progress) -> None:
    if taken_s > limit_s:
        raise BadInput(
            f"{name} gave no answer in {limit_s:g} s. Correct it, or if it is that slow, raise `timeouts.launch_s` "
            "in qx.yaml."
        )
    if progress.seconds_left <= 0 and taken_s > min(SLOW_S, limit_s / 2):
        message = f"{name} had run for {taken_s:.0f} s when the time budget ended. If it hangs, correct it."
        progress.note(message)
        raise OutOfTime(message)
    if progress.cancelled:
        progress.check()
