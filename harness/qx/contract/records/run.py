# SPDX-License-Identifier: MIT
"""The record of one call of qx that recorded something: when, how long, why it stopped and what it spent."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from qx.contract.records.experiment import ModelUse, Recorded


class Run(Recorded):
    format_version: Literal[1] = Field(1, alias="schema")
    id: str = Field(pattern=r"^\d{4}-\d\d-\d\d-[\w-]+$")
    started: datetime
    finished: datetime
    """Its end; for a run that is going on or was killed, the last time that it wrote."""
    command: list[str] = []
    stop_reason: str | None = None
    """None while it runs, after a kill, and for a command that does one thing."""
    new_run: bool = False
    """The money cap counts from here."""
    spender: str | None = None
    """A fingerprint of the user and the clone, whose money cap this run counts against."""
    model_use: list[ModelUse] = []
    """Every call of a model, whether or not an experiment came of it."""

    @property
    def seconds(self) -> float:
        return (self.finished - self.started).total_seconds()

    @property
    def usd(self) -> float:
        return sum(use.usd or 0 for use in self.model_use)
