# SPDX-License-Identifier: MIT
"""One question to a model: the money cap, waiting and retrying, charging, the transcript, and checking the reply."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from qx.base.errors import NeedsPerson, QxError
from qx.base.progress import Progress
from qx.contract.models import ModelSettings, Role
from qx.contract.records.experiment import ModelUse
from qx.propose.models.clients.exchange import (
    POLL_S,
    Ledger,
    ModelDown,
    NoReply,
    OverBudget,
    Prompt,
    Received,
    Refused,
    Reply,
    Request,
    SchemaRefused,
    Transport,
    Unavailable,
)
from qx.propose.models.clients.replies import parse_reply
from qx.propose.models.clients.secrets import without_secrets
from qx.propose.models.prompts import render

ReplyT = TypeVar("ReplyT", bound=Reply)

LONGEST_BACKOFF_S = 60
LONGEST_WAIT_S = 600
PATIENCE_WITHOUT_DEADLINE_S = 3600


@dataclass(frozen=True)
class Outage:
    cause: str
    attempts: int
    next_try: float
    """On the clock of time.monotonic."""


class Client:
    """Safe to share between threads."""

    def __init__(self, transport: Transport, settings: ModelSettings) -> None:
        self.description, self.billing = transport.description, transport.billing
        self.waits = True
        """Whether a failed call is retried in place. A run has other work meanwhile, and asks again itself."""
        self.outage: Outage | None = None
        """Since the last reply."""
        self._enforces_schema = True
        self._transport = transport
        self._settings = settings
        self._lock = threading.Lock()
        self._held_usd: list[float] = []

    def ask(
        self, role: Role, prompt: Prompt, reply_type: type[ReplyT], ledger: Ledger, progress: Progress
    ) -> tuple[ReplyT, ModelUse]:
        """Raises a NoReply, OutOfTime or NeedsPerson. Whatever was used is charged first."""
        schema = reply_type.model_json_schema(mode="serialization")
        # Stated in words too: a program, and some servers, never see the schema parameter.
        system = f"{prompt.system}\n\n{render('reply_format.md', schema=json.dumps(schema))}".lstrip()
        request = Request(role, replace(prompt, system=system), schema)
        uses: list[ModelUse] = []
        try:
            return parse_reply(self._with_retries(request, uses, ledger, progress), reply_type), _total(role, uses)
        except NoReply as error:
            error.use = _total(role, uses)
            raise

    def _with_retries(self, request: Request, uses: list[ModelUse], ledger: Ledger, progress: Progress) -> str:
        attempts = failures = 0
        patience_ends = time.monotonic() + PATIENCE_WITHOUT_DEADLINE_S
        while True:
            request, started = replace(request, enforces_schema=self._enforces_schema), time.monotonic()
            try:
                text = self._attempt(request, uses, ledger, progress)
            except SchemaRefused:
                if not request.enforces_schema:
                    raise
                self._enforces_schema = False
                progress.note("The provider takes no schema for replies, so the prompt alone states their format.")
            except NoReply:
                self.outage = None
                raise
            except Unavailable as error:
                if not self.waits and error.retries:
                    raise self._postponed(error, time.monotonic() - started, progress) from None
                attempts += 1
                failures += not error.busy
                waited_enough = progress.deadline == float("inf") and time.monotonic() > patience_ends
                if failures > min(self._settings.retries, error.retries) or waited_enough:
                    raise NeedsPerson(
                        f"the model gave no reply in {attempts} attempt{'s' * (attempts > 1)}: {error}. "
                        "Check it and `models` in qx.yaml, then run qx again; or pass --no-model."
                    ) from None
                wait_s = _wait_s(error, attempts)
                progress.note(f"The {request.role} waits {wait_s:.0f} s: {error}.")
                pause(wait_s, progress)
            else:
                if self.outage:
                    self.outage = None
                    progress.note("The model answers again.")
                return text

    def _postponed(self, error: Unavailable, wasted_s: float, progress: Progress) -> ModelDown:
        last = self.outage
        attempts = last.attempts + 1 if last else 1
        # A server that hangs must not take up most of the device's time.
        wait_s = max(_wait_s(error, attempts), min(2 * wasted_s, LONGEST_WAIT_S))
        self.outage = Outage(str(error), attempts, time.monotonic() + wait_s)
        if last is None or last.cause != str(error):
            progress.note(f"The model is down: {error}. The run does what needs no model, and keeps asking.")
        return ModelDown(f"the model is down: {error}.")

    def _attempt(self, request: Request, uses: list[ModelUse], ledger: Ledger, progress: Progress) -> str:
        received, ending = Received(), "interrupted"
        with self._hold_money(request, ledger, progress) as usd, ledger.reserve(usd):
            started = time.monotonic()
            try:
                self._transport.send(request, usd, received, progress)
                ending = "complete"
                return self._hide(received.text)
            except (QxError, Unavailable) as error:
                ending = self._hide(str(error))
                error.args = (ending,)
                if isinstance(error, Refused):
                    error.explanation = self._hide(error.explanation)
                raise
            finally:
                if use := received.use:
                    use = use.replace(seconds=round(time.monotonic() - started, 3))
                    transcript = f"{request.prompt.text}\n\n===== Reply of {use.model}: {ending}\n\n{received.text}\n"
                    try:
                        use = use.replace(transcript=ledger.save_transcript(self._hide(transcript)))
                    finally:
                        ledger.charge(use)
                    uses.append(use)

    @contextmanager
    def _hold_money(self, request: Request, ledger: Ledger, progress: Progress) -> Iterator[float]:
        """Sets aside the most that the call can cost, so that calls in several threads keep the cap together."""
        least, most = self._transport.cost_range(request)
        while True:
            progress.check()
            with self._lock:
                left = max(ledger.usd_left(), 0)
                if left < least:
                    raise OverBudget
                if not self._held_usd or left - sum(self._held_usd) >= most:
                    self._held_usd.append(usd := min(most, left))
                    break
            time.sleep(POLL_S)
        try:
            yield usd
        finally:
            with self._lock:
                self._held_usd.remove(usd)

    def _hide(self, text: str) -> str:
        return without_secrets(text, self._settings.key_variable)


def _wait_s(error: Unavailable, attempts: int) -> float:
    return float(min(error.retry_after_s or min(2 ** (attempts - 1), LONGEST_BACKOFF_S), LONGEST_WAIT_S))


def pause(seconds: float, progress: Progress) -> None:
    """In short sleeps, since another thread may move the deadline."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        progress.check()
        time.sleep(min(left, POLL_S))


def _total(role: Role, uses: Sequence[ModelUse]) -> ModelUse:
    """All attempts of one call, under the last one's model and transcript."""
    if not uses:
        return ModelUse(role=role, model="none", usd=0)
    summed = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "seconds")
    prices = [use.usd for use in uses if use.usd is not None]
    totals = {name: sum(getattr(use, name) for use in uses) for name in summed}
    estimated = any(use.estimated for use in uses)
    return uses[-1].replace(**totals, usd=sum(prices) if prices else None, estimated=estimated)
