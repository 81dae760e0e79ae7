# SPDX-License-Identifier: MIT
"""What both SDKs' transports share: what a server's error means for a run, and a request that ends with the budget."""

import asyncio
import os
import re
from collections.abc import Coroutine, Mapping

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.models import ModelSettings
from qx.propose.models.clients.exchange import LONGEST_MESSAGE, POLL_S, BadReply, SchemaRefused, Unavailable
from qx.propose.models.clients.secrets import without_secrets

RESUME = "then run qx again: no idea was marked as tried"
# No error code stands for these on all providers, so their words have to tell.
_NO_SCHEMA = re.compile(r"structured.?output|output_config|response_format|json.?schema|grammar|guided", re.IGNORECASE)
_TOO_LONG = re.compile(r"context.(size|length|window)|(prompt|input) is too long", re.IGNORECASE)
_NO_MONEY = re.compile(r"spend_limit_reached|insufficient_quota")


def outcome_of_status(
    status: int, *, host: str, said: str, code: str, headers: Mapping[str, str], credentials: str
) -> Exception:
    """`credentials` is the advice for a key that is not accepted."""
    cause = f"{host} answered {status} ({brief(said)})"
    if status == 402 or _NO_MONEY.search(code):
        return NeedsPerson(f"a spend limit is reached: {cause}. Raise the account's limit, {RESUME}.")
    if status in (400, 403, 422, 500, 501) and _NO_SCHEMA.search(said):
        return SchemaRefused(f"the request was not accepted: {cause}. Check `models` in qx.yaml, {RESUME}.")
    if status in (400, 403) and "retention" in said.lower():
        return NeedsPerson(
            f"this model needs data retention, which the account does not allow: {cause}. Allow it in the provider's "
            f"settings, or name another model in qx.yaml, as in `models: {{author: {{model: NAME}}}}`; {RESUME}."
        )
    if status in (401, 403):
        return NeedsPerson(f"the credentials were not accepted: {cause}. {credentials}, {RESUME}.")
    if status in (400, 413, 500) and _TOO_LONG.search(said):
        return BadReply(f"the prompt does not fit the model: {cause}. Give it a larger context, or lower `max_tokens`.")
    should_retry = headers.get("x-should-retry")
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
        return Unavailable(cause, busy=status in (429, 529), retry_after_s=_retry_after_s(headers))
    return NeedsPerson(f"the request was not accepted: {cause}. Check `models` in qx.yaml, {RESUME}.")


def brief(text: str) -> str:
    """Keys go first, as cutting could leave a part of one."""
    return " ".join(without_secrets(text).split())[:LONGEST_MESSAGE].rstrip(".")


def named_key(settings: ModelSettings) -> str | None:
    name = settings.key_variable
    if name and not os.environ.get(name):
        raise NeedsPerson("qx.yaml: models.key_variable: no environment variable of that name is set. Set it.")
    return os.environ[name].strip() if name else None


def until_deadline(work: Coroutine[None, None, None], progress: Progress) -> None:
    async def watch() -> None:
        # Raising here makes asyncio.run cancel the work, which closes its connection.
        task = asyncio.create_task(work)
        while not (await asyncio.wait([task], timeout=POLL_S))[0]:
            progress.check()
        task.result()

    asyncio.run(watch())


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, seconds_each in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * seconds_each
    return None
