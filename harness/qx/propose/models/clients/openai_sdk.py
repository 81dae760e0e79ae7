# SPDX-License-Identifier: MIT
"""One streamed chat completion through the `openai` SDK, which also reaches vLLM, llama.cpp and their like."""

import os
import time
from dataclasses import dataclass, field
from typing import Any

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.models import ROLES, ModelSettings, Prices, Role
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
from qx.propose.models.clients.secrets import hide
from qx.propose.models.clients.servers import RESUME, brief, named_key, outcome_of_status, until_deadline

try:
    import openai
    from openai.types import CompletionUsage
    from openai.types.chat import ChatCompletionChunk
except ImportError:
    raise NeedsPerson(
        "qx.yaml: models.provider: a package is missing. Run `pip install 'qx-harness[openai]'`."
    ) from None

_FREE = Prices(input=0, output=0)
_CREDENTIALS = "Check OPENAI_API_KEY, or with `base_url` the variable that `key_variable` names"


def open_transport(settings: ModelSettings) -> "OpenaiTransport | None":
    is_reachable = settings.base_url or settings.key_variable or os.environ.get("OPENAI_API_KEY")
    return OpenaiTransport(settings) if is_reachable else None


class OpenaiTransport:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        if not (settings.base_url or settings.author.model):
            raise BadInput("qx.yaml: models.author: `provider: openai` has no default model. Add `model: NAME`.")
        self._prices = {role: self._prices_of(role) for role in ROLES}
        self._host = self._open().base_url.host
        models = ", ".join(f"{role} {settings.model_of(role) or 'as served'}" for role in ROLES)
        self.description = f"{models}, through the OpenAI SDK at {self._host}"
        self.billing = "It is counted as free." * all(prices.is_free for prices in self._prices.values())

    def cost_range(self, request: Request) -> tuple[float, float]:
        return self._worst_case(request).cost_range

    def send(self, request: Request, usd: float, received: Received, progress: Progress) -> None:
        worst_case = self._worst_case(request)
        completion = _Completion(self._settings.model_of(request.role) or "", worst_case.reply_tokens(usd))
        try:
            until_deadline(self._stream(request, completion), progress)
        finally:
            if completion.has_begun:
                received.text, received.use = completion.text, completion.use(request, worst_case.prices)
        if completion.refusal or completion.finish_reason == "content_filter":
            raise Refused("content_filter" * (completion.finish_reason == "content_filter"), completion.refusal)
        if completion.finish_reason is None:
            raise Unavailable("the stream ended before the reply did")
        if completion.finish_reason == "length" and completion.max_tokens < worst_case.max_tokens:
            raise OverBudget
        if completion.finish_reason != "stop":
            hint = f" Raise models.{request.role}.max_tokens in qx.yaml, or the server's context size."
            hint *= completion.finish_reason == "length"
            raise BadReply(f"the model's reply was cut off ({completion.finish_reason}).{hint}")

    async def _stream(self, request: Request, completion: "_Completion") -> None:
        chunks = None
        try:
            async with self._open() as client:
                parameters = self._parameters(request, completion.max_tokens)
                chunks = await client.chat.completions.create(stream=True, **parameters)
                async for chunk in chunks:
                    completion.add(chunk)
        except Exception as error:  # A broken stream raises the HTTP library's own errors.
            raise self._outcome_of(error, streaming=chunks is not None) from None

    def _parameters(self, request: Request, max_tokens: int) -> dict[str, Any]:
        settings, prompt, role = self._settings, request.prompt, self._settings.role(request.role)
        parameters: dict[str, Any] = {
            "model": settings.model_of(request.role) or "",
            "messages": [
                {"role": "system", "content": prompt.system},
                {"role": "user", "content": f"{prompt.context}\n\n{prompt.task}".lstrip()},
            ],
            "stream_options": {"include_usage": True},
        }
        # vLLM refuses a limit beyond its context, so a free server gets none that the user did not ask for.
        if "max_tokens" in role.model_fields_set or not self._prices[request.role].is_free:
            parameters["max_tokens" if settings.base_url else "max_completion_tokens"] = max_tokens
        if role.effort:
            parameters["reasoning_effort"] = role.effort
        if request.enforces_schema:
            schema = {"name": "reply", "strict": True, "schema": _strict(request.schema)}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        return parameters

    def _open(self) -> openai.AsyncOpenAI:
        base_url, key = self._settings.base_url, named_key(self._settings)
        # A stranger's server gets neither the ambient key nor the account's ids.
        withheld: Any = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.omit) if base_url else None
        try:
            key = key or ("none" if base_url else None)
            return openai.AsyncOpenAI(api_key=key, base_url=base_url, max_retries=0, default_headers=withheld)
        except Exception as error:
            raise self._outcome_of(error, streaming=False) from None

    def _outcome_of(self, error: Exception, streaming: bool) -> Exception:
        if isinstance(error, NeedsPerson):
            return error
        if isinstance(error, openai.APIConnectionError):
            return Unavailable(f"the connection to {self._host} failed or timed out")
        if isinstance(error, openai.APIError):
            # An error inside a stream has no status of its own. llama.cpp and vLLM put one in its code.
            code, is_whole = str(error.code or ""), isinstance(error, openai.APIStatusError)
            said = error.body.get("message") if isinstance(error.body, dict) else None
            token = error.request.headers.get("authorization", "").removeprefix("Bearer ")
            return outcome_of_status(
                getattr(error, "status_code", int(code) if code.isdecimal() else 500),
                host=self._host,
                said=hide(str(said or error.message), token),
                code=code,
                headers=error.response.headers if is_whole else {},  # type: ignore[attr-defined]
                credentials=_CREDENTIALS,
            )
        if streaming:
            return Unavailable(f"the stream was malformed ({type(error).__name__})")
        return NeedsPerson(f"the model cannot be asked: {brief(str(error))}. {_CREDENTIALS}, and the URL, {RESUME}.")

    def _prices_of(self, role: Role) -> Prices:
        """A server that is sent no key has nobody to bill."""
        settings = self._settings
        prices = settings.priced_as(role).prices or (_FREE if settings.base_url and not settings.key_variable else None)
        if prices is None:
            raise no_price(role, settings.model_of(role) or "the server's model")
        return prices

    def _worst_case(self, request: Request) -> WorstCase:
        return WorstCase(request, self._prices[request.role], self._settings.role(request.role).max_tokens)


@dataclass
class _Completion:
    """A reply as its chunks arrive."""

    model: str
    max_tokens: int
    text: str = ""
    refusal: str = ""
    finish_reason: str | None = None
    usage: CompletionUsage | None = None
    has_begun: bool = False
    # From the request, since a model may think before its first chunk.
    started: float = field(default_factory=time.monotonic)

    def add(self, chunk: ChatCompletionChunk) -> None:
        self.has_begun, self.model, self.usage = True, chunk.model or self.model, chunk.usage or self.usage
        for choice in (chunk.choices or [])[:1]:
            self.text += choice.delta.content or ""
            self.refusal += choice.delta.refusal or ""
            self.finish_reason = choice.finish_reason or self.finish_reason

    def use(self, request: Request, prices: Prices) -> ModelUse:
        if usage := self.usage:
            read = (usage.prompt_tokens_details.cached_tokens or 0) if usage.prompt_tokens_details else 0
            prompt, reply = (usage.prompt_tokens or 0) - read, usage.completion_tokens or 0
        else:
            prompt, read = estimated_tokens(request.prompt.text), 0
            unseen = most_tokens_since(self.started) if self.finish_reason is None else 0
            reply = min(max(estimated_tokens(self.text), unseen), self.max_tokens)
        return ModelUse(
            role=request.role,
            # llama.cpp and vLLM may name a model by its path.
            model=self.model.rpartition("/")[2] if self.model.startswith("/") else self.model or "unnamed",
            input_tokens=prompt,
            output_tokens=reply,
            cache_read_tokens=read,
            usd=prices.usd(prompt, reply, cache_read=read),
            estimated=usage is None,
        )


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    """Strict mode takes closed objects, no defaults, and nothing beside a reference."""
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    strict = {key: value for key, value in schema.items() if key not in ("default", "minLength")}
    for key in strict.keys() & {"properties", "$defs"}:
        strict[key] = {name: _strict(part) for name, part in schema[key].items()}
    if "items" in schema:
        strict["items"] = _strict(schema["items"])
    if "properties" in schema:
        strict |= {"additionalProperties": False, "required": list(schema["properties"])}
    return strict
