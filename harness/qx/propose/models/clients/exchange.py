# SPDX-License-Identifier: MIT
"""What passes between a caller, the client and a transport, and the ways in which a call ends without a reply."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from qx.base.errors import NeedsPerson, QxError
from qx.base.progress import Progress
from qx.contract.models import Role
from qx.contract.records.experiment import ModelUse

POLL_S = 0.05
LONGEST_MESSAGE = 500
# Source code is denser in tokens than prose.
CHARACTERS_PER_TOKEN = 3


class Ledger(Protocol):
    def reserve(self, usd: float) -> AbstractContextManager[None]:
        """Stores the most that a call can cost until it is charged, so that a kill does not make it free."""

    def charge(self, use: ModelUse) -> None: ...

    def save_transcript(self, text: str) -> str | None: ...

    def usd_left(self) -> float: ...


class Reply(BaseModel):
    """A reply's format. The model is asked for every field, and one with a default is not missed."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


@dataclass(frozen=True)
class Prompt:
    """In the order of how long each part stays the same, so that the first two can be cached."""

    system: str
    context: str
    task: str

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (self.system, self.context, self.task) if part)


@dataclass(frozen=True)
class Request:
    role: Role
    prompt: Prompt
    schema: dict[str, Any]
    enforces_schema: bool = True
    """False where the provider has no structured replies. The prompt states the format either way."""


@dataclass
class Received:
    """What one attempt has brought so far. A transport fills it as it goes, so that a broken one is charged too."""

    text: str = ""
    use: ModelUse | None = None


class Transport(Protocol):
    """What a provider's module returns from `open_transport(settings)`. It returns None without credentials."""

    description: str
    billing: str
    """A sentence on who pays or how calls are counted, where that is not plain."""

    def cost_range(self, request: Request) -> tuple[float, float]:
        """The least money that is worth starting with, and the most that the call can use."""

    def send(self, request: Request, usd: float, received: Received, progress: Progress) -> None:
        """One attempt that costs at most `usd`. Returns only if the reply ended as a whole one does."""


class NoReply(QxError):
    use: ModelUse
    """What the call cost all the same. It is already charged."""


class BadReply(NoReply):
    """Cut off or malformed, or the prompt did not fit."""


class Refused(NoReply):
    def __init__(self, category: str | None, explanation: str | None) -> None:
        self.category = str(category or "uncategorized")
        self.explanation = str(explanation or "It gave no explanation.")
        super().__init__(f"the model refused ({self.category}): {self.explanation}")


class OverBudget(NoReply, NeedsPerson):
    def __init__(self) -> None:
        super().__init__("the money cap leaves too little for a whole reply. Raise --max-usd, or pass --new-run.")


class ModelDown(NoReply, NeedsPerson):
    """No reply for now. `Client.outage` says when to ask again."""


class SchemaRefused(NeedsPerson):
    """The provider takes no schema for the reply."""


class Unavailable(Exception):
    """An attempt failed, and another may not."""

    def __init__(
        self, cause: str, *, busy: bool = False, retry_after_s: float | None = None, retries: float = float("inf")
    ) -> None:
        super().__init__(cause)
        self.busy = busy
        """Overload or a rate limit, which is waited out."""
        self.retry_after_s = retry_after_s
        self.retries = retries


def estimated_tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)
