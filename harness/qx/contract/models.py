# SPDX-License-Identifier: MIT
"""The `models` section of qx.yaml: which model writes and advises, how it is reached, and what it may cost."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from qx.base.yamlfile import Lowercase, Misplaced, Text, Written

Role = Literal["author", "advisor"]
ROLES: tuple[Role, ...] = ("author", "advisor")
DEFAULT_MODEL = "claude-opus-5-6"
CLAUDE_PRESET = "claude -p"

# The values of `provider`, each with its module in propose/models/clients/. A new client is a file there and a row.
PROVIDERS = {"anthropic": "sdk", "bedrock": "sdk", "vertex": "sdk", "openai": "openai_sdk"}

if TYPE_CHECKING:
    Provider = str
else:
    Provider = Annotated[Literal[tuple(PROVIDERS)], Lowercase]


class Prices(Written):
    """US dollars per million tokens. A cache price that is left out errs on the dear side."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_write: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None

    @property
    def is_free(self) -> bool:
        return not self.usd(1, 1, 1, 1)

    def times(self, factor: float) -> "Prices":
        return Prices(**{name: factor * price for name, price in self if price is not None})

    def usd(self, input: int = 0, output: int = 0, cache_write: int = 0, cache_read: int = 0) -> float:
        write_price = 2 * self.input if self.cache_write is None else self.cache_write
        read_price = self.input if self.cache_read is None else self.cache_read
        return (input * self.input + output * self.output + cache_write * write_price + cache_read * read_price) / 1e6


# Anthropic's list prices in December 2026. The cache write is the one that lasts an hour.
LIST_PRICES = {
    "claude-fable-5-2": Prices(input=8, output=40),
    "claude-opus-5-6": Prices(input=4, output=20, cache_write=8, cache_read=0.2),
    "claude-sonnet-5-6": Prices(input=2, output=10),
}
# An endpoint that keeps inference within one region costs this much more than the global one.
REGIONAL_FACTOR = 1.1


class RoleSettings(Written):
    model: str | None = None
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"], Lowercase] | None = None
    """By default the model's own."""
    max_tokens: int = Field(64_000, ge=1)
    """Of one reply, thinking included."""
    prices: Prices | None = None

    def prices_of(self, model: str) -> Prices | None:
        return self.prices or LIST_PRICES.get(model.rpartition("anthropic.")[2])


class ModelSettings(Written):
    provider: Provider = "anthropic"
    base_url: str | None = Field(None, pattern=r"^https?://\S+$")
    key_variable: str | None = None
    """The environment variable that holds the key. No other key is sent to `base_url`."""
    command: list[Text] | None = Field(None, min_length=1)
    """A program that takes the prompt on stdin, used in place of the SDK. `[claude -p]` stands for the preset."""
    command_timeout_s: PositiveFloat = 1800
    max_usd: NonNegativeFloat = 25
    """The money cap where `--max-usd` gives none."""
    max_repairs: int = Field(3, ge=0, le=20)
    retries: int = Field(5, ge=0)
    """Of a failed call outside a run. A run keeps asking until its budget ends."""
    prompts: str | None = None
    """A folder of the workspace whose templates replace qx's own of the same name."""
    author: RoleSettings = RoleSettings()
    advisor: RoleSettings = RoleSettings()

    def role(self, name: Role) -> RoleSettings:
        return self.author if name == "author" else self.advisor

    def model_of(self, name: Role) -> str | None:
        return self.role(name).model or self.author.model

    def priced_as(self, name: Role) -> RoleSettings:
        """An advisor that names neither a model nor prices is the author's model."""
        own = self.role(name)
        return own if own.model or own.prices else self.author

    @property
    def is_asked_for(self) -> bool:
        """Whether qx.yaml has this section. A key in the environment is no consent."""
        return bool(self.model_fields_set)

    @property
    def uses_preset(self) -> bool:
        return self.command == [CLAUDE_PRESET]

    @field_validator("command", mode="before", json_schema_input_type=list[Text] | str | None)
    @classmethod
    def _preset_or_arguments(cls, command: object) -> object:
        if not isinstance(command, str):
            return command
        if command.lower().split() in (["claude"], CLAUDE_PRESET.split()):
            return [CLAUDE_PRESET]
        raise ValueError(f"no shell reads this. Give a list, such as `[python3, ask.py]`, or `{CLAUDE_PRESET}`")

    @model_validator(mode="after")
    def _one_client(self) -> Self:
        if self.command and (self.base_url or self.provider != "anthropic"):
            raise Misplaced(["command"], "replaces the SDK, which `provider` and `base_url` set up. Remove one")
        return self
