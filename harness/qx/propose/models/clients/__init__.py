# SPDX-License-Identifier: MIT
"""Reaching a model. `connect` picks the client; `Client.ask` gives a checked reply, under the money cap."""

from importlib import import_module
from pathlib import Path

from qx.contract.models import PROVIDERS, ModelSettings
from qx.propose.models.clients.client import Client
from qx.propose.models.clients.command import CommandTransport
from qx.propose.models.clients.exchange import BadReply, Ledger, ModelDown, OverBudget, Prompt, Refused, Reply

__all__ = [
    "HOW_TO_ADD_A_MODEL",
    "BadReply",
    "Client",
    "Ledger",
    "ModelDown",
    "OverBudget",
    "Prompt",
    "Refused",
    "Reply",
    "connect",
    "why_no_model",
]

HOW_TO_ADD_A_MODEL = (
    "To use one, put the line `models: {provider: anthropic}` in qx.yaml and set ANTHROPIC_API_KEY; "
    "or `models: {command: claude -p}`; or, for a server of your own, `models: {provider: openai, base_url: URL}`."
)


def why_no_model(settings: ModelSettings) -> str:
    """The next step, where `connect` gives no client."""
    if not settings.is_asked_for:
        return HOW_TO_ADD_A_MODEL
    key = "OPENAI_API_KEY" if settings.provider == "openai" else "ANTHROPIC_API_KEY"
    return f"qx.yaml asks for a model, so leave out --no-model, and give it credentials, such as {key}."


def connect(settings: ModelSettings, no_model: bool = False, root: Path = Path()) -> Client | None:
    """The client that qx.yaml asks for, if it has credentials. A command runs in `root`. Sends nothing."""
    if no_model or not settings.is_asked_for:
        return None
    if settings.command:
        return Client(CommandTransport(settings, root), settings)
    # Only the one in use is loaded, since SDKs are slow to import.
    transport = import_module(f"{__name__}.{PROVIDERS[settings.provider]}").open_transport(settings)
    return Client(transport, settings) if transport else None
