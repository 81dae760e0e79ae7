# SPDX-License-Identifier: MIT
"""Keeping keys out of messages, replies and transcripts, even where a server or a program echoes them."""

import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$|_TOKEN_BEDROCK$")
# A shorter value is a stand-in such as `test`, and hiding it would damage source code.
_SHORTEST_SECRET = 8


def without_secrets(text: str, key_variable: str | None = None) -> str:
    secrets = [value for name, value in os.environ.items() if name == key_variable or _SECRET_NAME.search(name)]
    secrets += [header.partition(":")[2] for header in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()]
    return hide(text, *secrets)


def hide(text: str, *secrets: str) -> str:
    for secret in sorted((secret.strip() for secret in secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[key hidden]")
    return text
