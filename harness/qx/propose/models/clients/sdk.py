# SPDX-License-Identifier: MIT
"""One streamed call through the `anthropic` SDK. Imported only when needed, since the SDK is slow to load."""

import asyncio
import importlib
import os
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

import anthropic
from anthropic.types import RawMessageStreamEvent

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.experiment import ModelUse
from qx.contract.models import DEFAULT_MODEL, ModelSettings, Prices, Role
from qx.propose.models.clients.exchange import (
    POLL_S,
    BadReply,
    OverBudget,
    Received,
    Refused,
    Request,
    Unavailable,
    estimated_tokens,
)
from qx.propose.models.clients.pricing import WorstCase, most_tokens_since
from qx.propose.models.clients.sdk_errors import outcome_of

SdkClient = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

# A build, a search and a verdict lie between two calls, which is longer than the five minutes of the default.
CACHE = {"type": "ephemeral", "ttl": "1h"}
_EXTRAS = {"bedrock": "botocore", "vertex": "google.auth"}
_USAGE = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def open_transport(settings: ModelSettings) -> "SdkTransport | None":
    return SdkTransport(settings) if _has_credentials(settings) else None


def _has_credentials(settings: ModelSettings) -> bool:
    """Reads the environment and the profile on disk. A provider or server that the user names is taken on trust."""
    if settings.provider != "anthropic" or settings.base_url or settings.key_variable:
        return True
    try:
        client = anthropic.AsyncAnthropic()
    except Exception as error:
        # The SDK also raises where ANTHROPIC_CONFIG_DIR names a folder without a profile, and only its words tell.
        if str(error).startswith("Config file not found") and not os.environ.get("ANTHROPIC_PROFILE"):
            return False
        raise outcome_of(error) from None
    return bool(client.api_key or client.auth_token or client.credentials)


class SdkTransport:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        roles: tuple[Role, ...] = ("author", "advisor")
        self._prices = {role: self._prices_of(role) for role in roles}
        models = ", ".join(f"{role} {self._model(role)}" for role in roles)
        self.description = f"{models}, through the Anthropic SDK at {self._open().base_url.host}"

    def cost_range(self, request: Request) -> tuple[float, float]:
        return self._worst_case(request).cost_range

    def send(self, request: Request, usd: float, received: Received, progress: Progress) -> None:
        worst_case = self._worst_case(request)
        message = _Message(self._model(request.role), worst_case.reply_tokens(usd))
        try:
            asyncio.run(_until_deadline(self._stream(request, message), progress))
        finally:
            if message.usage:
                received.text, received.use = message.text, message.use(request.role, worst_case.prices)
        if message.stop_reason is None:
            raise Unavailable("the stream ended before the reply did")
        if message.stop_reason == "refusal":
            raise Refused(message.stop_details.get("category"), message.stop_details.get("explanation"))
        if message.stop_reason == "max_tokens" and message.max_tokens < worst_case.max_tokens:
            raise OverBudget
        if message.stop_reason not in ("end_turn", "stop_sequence"):
            hint = f" Raise models.{request.role}.max_tokens in qx.yaml." * (message.stop_reason == "max_tokens")
            raise BadReply(f"the model's reply was cut off ({message.stop_reason}).{hint}")

    async def _stream(self, request: Request, message: "_Message") -> None:
        events = None
        try:
            async with self._open() as client:
                # The raw events, as the SDK's helper gives no usage for a stream that it cannot put together.
                events = await client.messages.create(stream=True, **self._parameters(request, message.max_tokens))
                async for event in events:
                    message.add(event)
        except Exception as error:  # The clouds' credential libraries share no base class with the SDK.
            raise outcome_of(error, streaming=events is not None) from None

    def _parameters(self, request: Request, max_tokens: int) -> dict[str, Any]:
        prompt, effort = request.prompt, self._settings.role(request.role).effort
        context = [{"type": "text", "text": prompt.context, "cache_control": CACHE}] if prompt.context else []
        output_format = {"type": "json_schema", "schema": anthropic.transform_schema(request.schema)}
        return {
            "model": self._model(request.role),
            "max_tokens": max_tokens,
            "system": [{"type": "text", "text": prompt.system, "cache_control": CACHE}],
            "messages": [{"role": "user", "content": [*context, {"type": "text", "text": prompt.task}]}],
            "output_config": {"format": output_format} | ({"effort": effort} if effort else {}),
        }

    def _open(self) -> SdkClient:
        settings, key = self._settings, self._key()
        # The SDK's own retries would sleep past the deadline, and leave out broken streams.
        options: dict[str, Any] = {"base_url": settings.base_url, "max_retries": 0}
        try:
            if settings.provider == "anthropic":
                # With a key of its own the SDK does not send the ambient one to a stranger's server.
                return anthropic.AsyncAnthropic(api_key=key or ("none" if settings.base_url else None), **options)
            importlib.import_module(_EXTRAS[settings.provider])
            if settings.provider == "bedrock":
                return anthropic.AsyncAnthropicBedrock(api_key=key, **options)
            return anthropic.AsyncAnthropicVertex(access_token=key, **options)
        except ImportError:
            install = f"pip install 'anthropic[{settings.provider}]'"
            raise NeedsPerson(f"qx.yaml: models.provider: a package is missing. Run `{install}`.") from None
        except Exception as error:
            raise outcome_of(error) from None

    def _key(self) -> str | None:
        name = self._settings.key_variable
        if name and not os.environ.get(name):
            raise NeedsPerson("qx.yaml: models.key_variable: no environment variable of that name is set. Set it.")
        return os.environ[name].strip() if name else None

    def _model(self, role: Role) -> str:
        prefix = "global.anthropic." if self._settings.provider == "bedrock" else ""
        return self._settings.role(role).model or self._settings.author.model or prefix + DEFAULT_MODEL

    def _prices_of(self, role: Role) -> Prices:
        own = self._settings.role(role)
        prices = (own if own.model or own.prices else self._settings.author).prices_of(self._model(role))
        if prices is None:
            raise BadInput(
                f"qx.yaml: models.{role}: qx knows no price for {self._model(role)!r}, so it could not keep the money "
                "cap. Add `prices: {input: ..., output: ...}` in dollars per million tokens; 0 for your own server."
            )
        return prices

    def _worst_case(self, request: Request) -> WorstCase:
        return WorstCase(request, self._prices[request.role], self._settings.role(request.role).max_tokens)


@dataclass
class _Message:
    """A reply as its events arrive. Only text blocks count, wherever they stand."""

    model: str
    max_tokens: int
    text: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    stop_reason: str | None = None
    stop_details: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def add(self, event: RawMessageStreamEvent) -> None:
        if event.type == "message_start":
            self.model, self.started = event.message.model or self.model, time.monotonic()
            self._count(event.message.usage)
        elif event.type == "content_block_start" and event.content_block.type == "text":
            self.text += event.content_block.text or ""
        elif event.type == "content_block_delta" and event.delta.type == "text_delta":
            self.text += event.delta.text or ""
        elif event.type == "message_delta":
            self._count(event.usage)
            self.stop_reason, self.stop_details = event.delta.stop_reason, dict(event.delta.stop_details or {})

    def _count(self, usage: object) -> None:
        self.usage = {name: int(getattr(usage, name, None) or self.usage.get(name, 0)) for name in _USAGE}

    def use(self, role: Role, prices: Prices) -> ModelUse:
        prompt, reply, written, read = self.usage.values()
        if self.stop_reason is None:
            reply = min(max(reply, estimated_tokens(self.text), most_tokens_since(self.started)), self.max_tokens)
        return ModelUse(
            role=role,
            model=self.model,
            input_tokens=prompt,
            output_tokens=reply,
            cache_write_tokens=written,
            cache_read_tokens=read,
            usd=prices.usd(prompt, reply, written, read),
            estimated=self.stop_reason is None,
        )


async def _until_deadline(work: Coroutine[None, None, None], progress: Progress) -> None:
    """Raising here makes asyncio.run cancel the work, which closes its connection."""
    task = asyncio.create_task(work)
    while not (await asyncio.wait([task], timeout=POLL_S))[0]:
        progress.check()
    task.result()
