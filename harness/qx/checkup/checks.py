# SPDX-License-Identifier: MIT
"""A list of checks, in which one that fails does not stop the rest."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from qx.base.errors import OutOfTime, QxError
from qx.base.progress import Progress
from qx.device.worker import WorkerLost

REPORT_IT = "Attach this report to a bug report."


class CheckFails(Exception):
    def __init__(self, detail: str, remedy: str = "") -> None:
        super().__init__(detail)
        self.remedy = remedy


class NotApplicable(Exception):
    pass


@dataclass(frozen=True)
class CheckupResult:
    name: str
    status: Literal["pass", "fail", "not_run"]
    detail: str
    remedy: str | None = None
    seconds: float = 0


@dataclass
class Checklist:
    progress: Progress
    checks: list[CheckupResult] = field(default_factory=list)

    def run(self, name: str, check: Callable[[], str], remedy: str = REPORT_IT, *, needs: tuple[str, ...] = ()) -> None:
        """`check` returns what it found. `needs` names the earlier checks that must have passed."""
        if missing := [need for need in needs if not self.passed(need)]:
            self.checks.append(CheckupResult(name, "not_run", f"It needs the check of {missing[0]} to pass."))
            return
        self.progress.stage(f"checking {name}")
        started = time.monotonic()
        status: Literal["pass", "fail", "not_run"] = "fail"
        try:
            status, detail = "pass", check()
        except OutOfTime:
            raise
        except NotApplicable as reason:
            status, detail = "not_run", str(reason)
        except CheckFails as failure:
            detail, remedy = str(failure), failure.remedy or remedy
        except (QxError, WorkerLost) as error:
            detail = str(error)
        except Exception as error:  # a driver's or torch's surprise is just what the report is for
            detail = f"{type(error).__name__}: {error}"
        seconds = round(time.monotonic() - started, 1)
        self.checks.append(CheckupResult(name, status, detail[:3000], remedy if status == "fail" else None, seconds))

    def passed(self, name: str) -> bool:
        return any(check.name == name and check.status == "pass" for check in self.checks)
