# SPDX-License-Identifier: MIT
"""One streamed call through the `anthropic` SDK. Imported only when needed, since the SDK is slow to load."""

import importlib
import os
import time
from dataclasses import dataclass, field
from typing import Any

import anthropic
from anthropic.types import RawMessageStreamEvent

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.models import DEFAULT_MODEL, REGIONAL_FACTOR, ROLES, ModelSettings, Prices, Role
from qx.contract.records.experiment import ModelUse
from qx.propose.models.clients.exchange import (
    BadReply,
    OverBudget,
    Received,
    Refused,
    Request,
    Unavailable,
    estimated_tokens,
)
from qx.propose.models.clients.pricing import WorstCase, most_tokens_since, no_price
from qx.propose.models.clients.sdk_errors import outcome_of
from qx.propose.models.clients.servers import named_key, until_deadline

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
        self._prices = {role: self._prices_of(role) for role in ROLES}
        models = ", ".join(f"{role} {self._model(role)}" for role in ROLES)
        self.description = f"{models}, through the Anthropic SDK at {self._open().base_url.host}"
        is_regional = any(self._is_regional(role) and not settings.priced_as(role).prices for role in ROLES)
        self.billing = f"Its endpoint is regional, at {REGIONAL_FACTOR} times the list prices." * is_regional

    def cost_range(self, request: Request) -> tuple[float, float]:
        return self._worst_case(request).cost_range

    def send(self, request: Request, usd: float, received: Received, progress: Progress) -> None:
        worst_case = self._worst_case(request)
        message = _Message(self._model(request.role), worst_case.reply_tokens(usd))
        try:
            until_deadline(self._stream(request, message), progress)
        finally:
            if message.usage:
                prices = self._billed(request.role, self._is_regional(request.role) or message.is_regional)
                received.text, received.use = message.text, message.use(request.role, prices)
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
        config = ({"format": output_format} if request.enforces_schema else {}) | ({"effort": effort} if effort else {})
        return {
            "model": self._model(request.role),
            "max_tokens": max_tokens,
            "system": [{"type": "text", "text": prompt.system, "cache_control": CACHE}],
            "messages": [{"role": "user", "content": [*context, {"type": "text", "text": prompt.task}]}],
        } | ({"output_config": config} if config else {})

    def _open(self) -> SdkClient:
        settings, key = self._settings, named_key(self._settings)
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

    def _model(self, role: Role) -> str:
        prefix = "global.anthropic." if self._settings.provider == "bedrock" else ""
        return self._settings.model_of(role) or prefix + DEFAULT_MODEL

    def _prices_of(self, role: Role) -> Prices:
        prices = self._settings.priced_as(role).prices_of(self._model(role))
        if prices is None:
            raise no_price(role, self._model(role))
        return prices

    def _is_regional(self, role: Role) -> bool:
        if self._settings.provider == "vertex":
            return os.environ.get("CLOUD_ML_REGION") != "global"
        return self._settings.provider == "bedrock" and "global.anthropic." not in self._model(role)

    def _billed(self, role: Role, is_regional: bool) -> Prices:
        """The user's own prices are taken as they are."""
        return self._prices[role].times(
            REGIONAL_FACTOR if is_regional and not self._settings.priced_as(role).prices else 1
        )

    def _worst_case(self, request: Request) -> WorstCase:
        # An Anthropic account may keep inference in one region by default, which only the reply tells.
        may_be_regional = self._settings.provider == "anthropic" or self._is_regional(request.role)
        prices = self._billed(request.role, may_be_regional)
        return WorstCase(request, prices, self._settings.role(request.role).max_tokens)


@dataclass
class _Message:
    """A reply as its events arrive. Only text blocks count, wherever they stand."""

    model: str
    max_tokens: int
    text: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    is_regional: bool = False
    stop_reason: str | None = None
    stop_details: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def add(self, event: RawMessageStreamEvent) -> None:
        if event.type == "message_start":
            self.model, self.started = event.message.model or self.model, time.monotonic()
            self.is_regional = event.message.usage.inference_geo not in (None, "", "global", "not_available")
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
