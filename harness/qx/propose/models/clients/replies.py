# SPDX-License-Identifier: MIT
"""Finding a whole JSON reply in what a model wrote."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qx.propose.models.clients.exchange import BadReply

ModelT = TypeVar("ModelT", bound=BaseModel)

_OBJECT_START = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 100


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost whole objects, whether bare, fenced or amid prose. Strings may hold raw line breaks."""
    decoder, position, false_starts = json.JSONDecoder(strict=False), 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _OBJECT_START.search(text, position)):
        try:
            found, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            position = max(start.end(), getattr(error, "pos", 0))
            false_starts += 1
        else:
            yield found


def parse_reply(text: str, reply_type: type[ModelT]) -> ModelT:
    """The last object that fits, since a model that corrects itself does so at the end."""
    problems = []
    for found in reversed(list(json_objects(text))):
        try:
            # By way of JSON, which also refuses half a surrogate pair.
            return reply_type.model_validate_json(json.dumps({k: v for k, v in found.items() if v is not None}))
        except ValidationError as error:
            first = error.errors()[0]
            problems.append(f"{'.'.join(map(str, first['loc'])) or 'the object'}: {first['msg']}")
    raise BadReply(f"the model's reply is malformed: {problems[0] if problems else 'it holds no whole JSON object'}.")
