# SPDX-License-Identifier: MIT
"""What each failure of the SDK means for a run: wait, try again, or stop for a person."""

from collections.abc import Mapping

import anthropic

from qx.base.errors import NeedsPerson
from qx.propose.models.clients.exchange import LONGEST_MESSAGE, Unavailable
from qx.propose.models.clients.secrets import hide, without_secrets

_RESUME = "then run qx again: no idea was marked as tried"
_CREDENTIALS = "Check the credentials (ANTHROPIC_API_KEY, the profile, or the cloud's login)"
# An error inside a stream arrives with status 200, so its type has to stand in.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "overloaded_error": 529,
    "throttlingException": 429,  # Bedrock's
}


def outcome_of(error: Exception, streaming: bool = False) -> Exception:
    if isinstance(error, NeedsPerson):
        return error
    if isinstance(error, anthropic.APIStatusError):
        return _outcome_of_status(error)
    if isinstance(error, anthropic.APIConnectionError):
        return Unavailable(f"the connection to {error.request.url.host} failed or timed out")
    if streaming:
        return Unavailable(f"the stream was malformed ({type(error).__name__})")
    return NeedsPerson(f"the model cannot be asked: {_brief(str(error))}. {_CREDENTIALS} and URL, {_RESUME}.")


def _outcome_of_status(error: anthropic.APIStatusError) -> Exception:
    status = _STATUS_OF_TYPE.get(str(error.type), 500) if error.status_code == 200 else error.status_code
    token = error.request.headers.get("authorization", "").removeprefix("Bearer ")
    said = _brief(hide(str(error.api_message or error.message), token))
    cause = f"{error.request.url.host} answered {status} ({said})"
    if status == 402 or "spend_limit_reached" in (error.error_code or ""):
        return NeedsPerson(f"a spend limit is reached: {cause}. Raise the account's limit, {_RESUME}.")
    if status in (401, 403):
        return NeedsPerson(f"the credentials were not accepted: {cause}. {_CREDENTIALS}, {_RESUME}.")
    should_retry = error.response.headers.get("x-should-retry")
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
        return Unavailable(cause, busy=status in (429, 529), retry_after_s=_retry_after_s(error.response.headers))
    return NeedsPerson(f"the request was not accepted: {cause}. Check `models` in qx.yaml, {_RESUME}.")


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, seconds_each in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * seconds_each
    return None


def _brief(text: str) -> str:
    """Keys go first, as cutting could leave a part of one."""
    return " ".join(without_secrets(text).split())[:LONGEST_MESSAGE].rstrip(".")
