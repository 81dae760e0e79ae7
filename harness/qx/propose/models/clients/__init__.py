# SPDX-License-Identifier: MIT
"""Reaching a model. `connect` picks the client; `Client.ask` gives a checked reply, under the money cap."""

from importlib import import_module
from pathlib import Path

from qx.contract.models import PROVIDERS, ModelSettings
from qx.propose.models.clients.client import Client
from qx.propose.models.clients.command import CommandTransport
from qx.propose.models.clients.exchange import BadReply, Ledger, OverBudget, Prompt, Refused, Reply

__all__ = ["HOW_TO_ADD_A_MODEL", "BadReply", "Client", "Ledger", "OverBudget", "Prompt", "Refused", "Reply", "connect"]

HOW_TO_ADD_A_MODEL = (
    "To add a model, set ANTHROPIC_API_KEY, or put `models: {command: claude -p}` in qx.yaml; "
    "`command` also takes any program that reads a prompt on stdin, as a list of arguments."
)


def connect(settings: ModelSettings, no_model: bool = False, root: Path = Path()) -> Client | None:
    """The user's command, which runs in `root`; else the provider's client where it has credentials. Sends nothing."""
    if no_model:
        return None
    if settings.command:
        return Client(CommandTransport(settings, root), settings)
    # Only the one in use is loaded, since SDKs are slow to import.
    transport = import_module(f"{__name__}.{PROVIDERS[settings.provider]}").open_transport(settings)
    return Client(transport, settings) if transport else None
