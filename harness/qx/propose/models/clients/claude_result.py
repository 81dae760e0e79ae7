# SPDX-License-Identifier: MIT
"""The JSON that `claude -p --output-format json` prints. Any command may answer in this form, to report its cost."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, ValidationError

from qx.base.errors import NeedsPerson
from qx.contract.records.experiment import ModelUse
from qx.propose.models.clients.exchange import LONGEST_MESSAGE, BadReply, OverBudget, Refused, Unavailable
from qx.propose.models.clients.replies import json_objects
from qx.propose.models.clients.secrets import without_secrets

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed")
_GAVE_UP = ("error_max_turns", "error_max_structured_output_retries")


class Usage(BaseModel, validate_by_name=True):
    input_tokens: NonNegativeInt | None = Field(0, alias="inputTokens")
    output_tokens: NonNegativeInt | None = Field(0, alias="outputTokens")
    cache_read_input_tokens: NonNegativeInt | None = Field(0, alias="cacheReadInputTokens")
    cache_creation_input_tokens: NonNegativeInt | None = Field(0, alias="cacheCreationInputTokens")


class ClaudeResult(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    subtype: str = "success"
    is_error: bool = False
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None
    api_error_status: int | None = None
    result: str | None = None
    structured_output: Any = None
    errors: list[Any] = []
    total_cost_usd: NonNegativeFloat | None = None
    usage: Usage | None = None
    usage_by_model: dict[str, Usage] = Field({}, alias="modelUsage")

    @classmethod
    def within(cls, output: str) -> Self | None:
        results = [found for found in json_objects(output) if found.get("type") == "result"]
        try:
            return cls.model_validate(results[-1]) if results else None
        except ValidationError as error:
            raise BadReply(f"the command's result has a malformed `{error.errors()[0]['loc'][0]}`.") from None

    @property
    def text(self) -> str:
        return self.result or "" if self.structured_output is None else json.dumps(self.structured_output, indent=1)

    def use(self, estimate: ModelUse) -> ModelUse:
        """By model where that is given: after a budget stop, `usage` leaves out the last reply."""
        reported: dict[str, object] = {} if self.total_cost_usd is None else {"usd": self.total_cost_usd}
        if usages := list(self.usage_by_model.values()) or ([self.usage] if self.usage else []):
            reported |= {
                "model": " + ".join(self.usage_by_model) or estimate.model,
                "input_tokens": sum(usage.input_tokens or 0 for usage in usages),
                "output_tokens": sum(usage.output_tokens or 0 for usage in usages),
                "cache_read_tokens": sum(usage.cache_read_input_tokens or 0 for usage in usages),
                "cache_write_tokens": sum(usage.cache_creation_input_tokens or 0 for usage in usages),
                "estimated": False,
            }
        return estimate.replace(**reported)

    def check(self) -> None:
        said = without_secrets(self.result or "; ".join(map(str, self.errors)) or self.subtype)[:LONGEST_MESSAGE]
        if self.stop_reason == "refusal":
            details = self.stop_details or {}
            raise Refused(details.get("category"), details.get("explanation") or (self.result and said))
        if self.subtype == "error_max_budget_usd":
            raise OverBudget
        if self.subtype in _GAVE_UP or self.stop_reason in _CUT_OFF:
            cause = self.subtype if self.subtype in _GAVE_UP else self.stop_reason
            raise BadReply(f"the model's reply was cut off ({cause}).")
        if self.api_error_status in (400, 401, 402, 403, 404):
            raise NeedsPerson(
                f"the command's model answered {self.api_error_status} ({said}). Check its login, its spend limit "
                "and `models` in qx.yaml, then run qx again: no idea was marked as tried."
            )
        if self.is_error and "/login" in said:
            raise NeedsPerson(f"`claude` is not logged in ({said}). Log in, or name a key with `models.key_variable`.")
        if self.is_error or self.subtype != "success":
            raise Unavailable(f"the command failed ({said})", busy=self.api_error_status in (429, 529))
