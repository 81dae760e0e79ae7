# SPDX-License-Identifier: MIT
"""The sections of qx.yaml that describe an adopted repository."""

import re
import shlex
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, StringConstraints, model_validator

from qx.base.yamlfile import Misplaced, Text, Written

OWN_GATES = ("oracle", "parity", "sanitizer")


def _command(text: str) -> str:
    try:
        if shlex.split(text):
            return text
    except ValueError:
        pass
    raise ValueError("not a command. Name a program and its arguments, and close every quote")


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error}). Escape special characters with a backslash") from error
    return text


Command = Annotated[str, AfterValidator(_command)]
Pattern = Annotated[str, StringConstraints(min_length=1), AfterValidator(_pattern)]


class RepositoryGate(Written):
    """One of the repository's own checks. Gates run in order, in one scratch copy, so a later one may use a build."""

    name: Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]
    run: Annotated[list[Command], Field(min_length=1)]
    """Split as a shell would, but run without one. The first word `python` means the repository's interpreter."""
    proof: Annotated[list[Pattern], Field(min_length=1)]
    """Each must match a line of the last command's output: an exit status of 0 alone proves nothing."""
    skipped: list[Pattern] = []
    """A line that matches one of these shows that the check did not run."""
    timeout_s: PositiveFloat = 3600

    @model_validator(mode="after")
    def _distinct_name(self) -> Self:
        if self.name.lower() in OWN_GATES:
            raise Misplaced(["name"], "one of qx's own gates has this name. Choose another")
        return self


class ResultLabels(Written):
    """What run.json says of the repository."""

    backend: Text
    repo: Text
    contract: Text


class RepositorySettings(Written):
    adopted: bool = False
    """The repository's own build compiles the kernels, and reads no routes."""
    manifest: str | None = None
    """The file that lists operations and their variants. Quantization formats are read from beside it."""
    registry: str | None = None
    """The folder of benchmark-shapes.yaml and tolerances.yaml."""
    python: str | None = None
    """The interpreter for the gates' scripts; qx's own by default."""
    results: ResultLabels | None = None
    """Where given, each run also writes run.json and results.jsonl in QuixiCore's schema 1."""
