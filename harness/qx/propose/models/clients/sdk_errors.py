# SPDX-License-Identifier: MIT
"""What each failure of the SDK means for a run: wait, try again, or stop for a person."""

import socket

import anthropic

from qx.base.errors import NeedsPerson
from qx.propose.models.clients.exchange import Unavailable
from qx.propose.models.clients.secrets import hide
from qx.propose.models.clients.servers import RESUME, brief, outcome_of_status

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
    if _is_of_the_network(error):
        return Unavailable(f"the provider's login could not be reached ({type(error).__name__})")
    return NeedsPerson(f"the model cannot be asked: {brief(str(error))}. {_CREDENTIALS} and URL, {RESUME}.")


def _outcome_of_status(error: anthropic.APIStatusError) -> Exception:
    token = error.request.headers.get("authorization", "").removeprefix("Bearer ")
    return outcome_of_status(
        _STATUS_OF_TYPE.get(str(error.type), 500) if error.status_code == 200 else error.status_code,
        host=error.request.url.host,
        said=hide(str(error.api_message or error.message), token),
        code=error.error_code or "",
        headers=error.response.headers,
        credentials=_CREDENTIALS,
    )


def _is_of_the_network(error: BaseException | None) -> bool:
    """A cloud's token is renewed during the night, by a library that wraps the socket's error in its own."""
    while error and not isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        error = error.__cause__ or error.__context__
    return error is not None
