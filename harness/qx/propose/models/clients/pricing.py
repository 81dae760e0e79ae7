# SPDX-License-Identifier: MIT
"""The most that a call can cost, and the longest reply that some money buys."""

import json
import time
from dataclasses import dataclass

from qx.base.errors import BadInput
from qx.contract.models import Prices, Role
from qx.propose.models.clients.exchange import Request

# A reply with less room is all but sure to be cut off, and would waste the last of the money.
SHORTEST_USEFUL_REPLY_TOKENS = 4096
# What the API adds around the messages and for structured output.
FRAMING_TOKENS = 1000
FASTEST_TOKENS_PER_S = 200


def most_tokens_since(started: float) -> int:
    """A call that breaks off never reports its thinking, so it is charged as if the model had written throughout."""
    return int((time.monotonic() - started) * FASTEST_TOKENS_PER_S)


def no_price(role: Role, model: str) -> BadInput:
    return BadInput(
        f"qx.yaml: models.{role}: qx knows no price for {model!r}, so it could not keep the money cap. "
        "Add `prices: {input: ..., output: ...}` in dollars per million tokens; 0 for your own server."
    )


@dataclass(frozen=True)
class WorstCase:
    request: Request
    prices: Prices
    max_tokens: int

    @property
    def prompt_usd(self) -> float:
        """No tokenizer makes more than one token of a byte."""
        prompt = self.request.prompt
        cached = len((prompt.system + prompt.context + json.dumps(self.request.schema)).encode()) + FRAMING_TOKENS
        task = len(prompt.task.encode())
        return max(self.prices.usd(input=task, cache_write=cached), self.prices.usd(input=task + cached))

    @property
    def cost_range(self) -> tuple[float, float]:
        return self.usd(min(self.max_tokens, SHORTEST_USEFUL_REPLY_TOKENS)), self.usd(self.max_tokens)

    def usd(self, reply_tokens: int) -> float:
        return self.prompt_usd + self.prices.usd(output=reply_tokens)

    def reply_tokens(self, usd: float) -> int:
        if usd >= self.usd(self.max_tokens):
            return self.max_tokens
        return int((usd - self.prompt_usd) / self.prices.usd(output=1))
