# SPDX-License-Identifier: MIT
"""Values that never change in place."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)

    def replace(self, **changes: Any) -> Self:
        """A validated copy. Unlike `model_copy`, it refuses a wrong name or value."""
        if strangers := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(strangers)}")
        return self.model_validate(dict(self) | changes)
