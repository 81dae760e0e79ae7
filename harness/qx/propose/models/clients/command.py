# SPDX-License-Identifier: MIT
"""Any program as a model: the prompt on its stdin, the reply on its stdout. `claude -p` is a preset."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from qx.base.errors import NeedsPerson
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.contract.models import CLAUDE_PRESET, DEFAULT_MODEL, LIST_PRICES, REGIONAL_FACTOR, ROLES, ModelSettings, Prices
from qx.contract.records.experiment import ModelUse
from qx.propose.models.clients.claude_result import ClaudeResult
from qx.propose.models.clients.exchange import (
    LONGEST_MESSAGE,
    POLL_S,
    BadReply,
    Received,
    Request,
    Unavailable,
    estimated_tokens,
)
from qx.propose.models.clients.pricing import SHORTEST_USEFUL_REPLY_TOKENS, WorstCase, most_tokens_since
from qx.propose.models.clients.secrets import without_secrets
from qx.propose.models.clients.servers import named_key

OUTPUT_BYTES = 16 * MIB
# No tools, hooks or saved session: it only answers. `--bare` would also ignore a subscription's login.
PRESET_FLAGS = ["-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence"]
_A_CENT = 0.01
_KEY = "ANTHROPIC_API_KEY"
# What `claude` prefers to its own login, in its order, apart from the key.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "AWS",
    "CLAUDE_CODE_USE_VERTEX": "Google Cloud",
    "CLAUDE_CODE_USE_FOUNDRY": "Azure",
}
# A shell's statuses for a program that is missing or may not run.
_CANNOT_RUN = (126, 127)
_NEEDS_LOGIN = re.compile(r"unauthori[sz]ed|invalid.{0,12}key|not logged in|authentication.?(error|failed)", re.I)


class CommandTransport:
    def __init__(self, settings: ModelSettings, root: Path) -> None:
        self._settings, self._root = settings, root.resolve()
        program, *self._arguments = ["claude"] if settings.uses_preset else settings.command or []
        found = shutil.which(self._root / program if "/" in program else program)
        if not found:
            raise NeedsPerson(
                f"qx.yaml: models.command: cannot run {program!r}. Install it, correct its name, or pass --no-model."
            )
        self._program = Path(found).absolute()
        # Without its arguments, which may hold a key.
        self._name = CLAUDE_PRESET if settings.uses_preset else self._program.name
        self.description = f"the command `{self._name}`"
        self._highest_usd, self._reports_cost = _A_CENT, False
        # `claude` reports list prices, and does not tell whether a cloud's endpoint was regional.
        self._markup = REGIONAL_FACTOR if settings.uses_preset and _cloud() else 1
        self._key = named_key(settings) if settings.uses_preset else None
        self.billing = self._payer() if settings.uses_preset else self._pricing()

    def cost_range(self, request: Request) -> tuple[float, float]:
        role, prices = self._settings.role(request.role), self._settings.priced_as(request.role).prices
        if self._settings.uses_preset:
            least, most = self._preset_worst_case(request).cost_range
            return 2 * least, 2 * most
        # Nothing limits another program's reply, so it starts only with money for a long one.
        if prices:
            usd = WorstCase(request, prices, role.max_tokens).cost_range[1]
        else:
            guess = 0 if self._reports_cost else self._estimate(request, SHORTEST_USEFUL_REPLY_TOKENS).usd
            usd = max(self._highest_usd, guess or 0)
        return usd, usd

    def send(self, request: Request, usd: float, received: Received, progress: Progress) -> None:
        role = self._settings.role(request.role)
        variables = {"QX_ROLE": request.role, "QX_MODEL": role.model or "", "QX_EFFORT": role.effort or ""}
        arguments = self._arguments
        if self._settings.uses_preset:
            # It checks its budget only after each reply. Half is therefore the budget, and half the longest reply.
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(self._preset_worst_case(request).reply_tokens(usd / 2))
            arguments = self._preset_arguments(request, usd / 2 / self._markup)
        started = time.monotonic()
        try:
            status, received.text, stderr = self._run(arguments, variables, request.prompt.text, progress)
        except BaseException:
            received.use = self._estimate(request, min(most_tokens_since(started), role.max_tokens), usd)
            raise
        received.use = self._estimate(request, estimated_tokens(received.text))
        if result := ClaudeResult.within(received.text):
            received.text, received.use = result.text, result.use(received.use)
            received.use = received.use.replace(usd=(received.use.usd or 0) * self._markup)
            self._reports_cost = result.total_cost_usd is not None
        self._highest_usd = max(self._highest_usd, received.use.usd or 0)
        if result:
            result.check()
        if status:
            said = without_secrets(stderr or received.text, self._settings.key_variable).strip()[-LONGEST_MESSAGE:]
            if not received.text:
                received.use = None
            cause = f"`{self._name}` exited with status {status} ({said or 'it printed nothing'})"
            if status in _CANNOT_RUN or _NEEDS_LOGIN.search(said):
                raise Unavailable(cause, retries=0)
            raise Unavailable(cause)

    def _payer(self) -> str:
        if cloud := _cloud():
            return f"Your {_CLOUDS[cloud]} account pays, as {cloud} is set."
        if os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            return "The account of ANTHROPIC_AUTH_TOKEN pays."
        if self._key:
            return f"The API account of {self._settings.key_variable} pays."
        withheld = f" {_KEY} is not passed on; to pay with it, add `key_variable: {_KEY}` under `models`."
        return f"The account that `claude` is logged in to pays.{withheld * (_KEY in os.environ)}"

    def _pricing(self) -> str:
        if all(self._settings.priced_as(role).prices for role in ROLES):
            return ""
        return f"It has no `prices`, so a call that reports no cost counts at those of {DEFAULT_MODEL}."

    def _prices(self, request: Request) -> Prices:
        role = self._settings.priced_as(request.role)
        return role.prices_of(role.model or "") or LIST_PRICES[DEFAULT_MODEL]

    def _environment(self) -> dict[str, str]:
        """`claude` would prefer a key that happens to be there to the subscription that the user has in mind."""
        if not self._settings.uses_preset:
            return dict(os.environ)
        without_key = {name: value for name, value in os.environ.items() if name != _KEY}
        return without_key | ({_KEY: self._key} if self._key else {})

    def _preset_worst_case(self, request: Request) -> WorstCase:
        return WorstCase(
            request, self._prices(request).times(self._markup), self._settings.role(request.role).max_tokens
        )

    def _preset_arguments(self, request: Request, usd: float) -> list[str]:
        role = self._settings.role(request.role)
        options = {
            "--output-format": "json",
            "--json-schema": json.dumps(request.schema),
            "--max-budget-usd": usd and f"{usd:.4f}",
            "--model": role.model,
            "--effort": role.effort,
        }
        return [*PRESET_FLAGS, *(word for flag, value in options.items() if value for word in (flag, str(value)))]

    def _estimate(self, request: Request, reply_tokens: int, most_usd: float = float("inf")) -> ModelUse:
        role = self._settings.role(request.role)
        prompt_tokens = estimated_tokens(request.prompt.text)
        return ModelUse(
            role=request.role,
            model=role.model or self._name,
            input_tokens=prompt_tokens,
            output_tokens=reply_tokens,
            usd=min(self._prices(request).usd(prompt_tokens, reply_tokens), most_usd),
            estimated=True,
        )

    def _run(
        self, arguments: list[str], variables: dict[str, str], prompt: str, progress: Progress
    ) -> tuple[int, str, str]:
        """Files, not pipes: a program that reads nothing, or whose child keeps its output open, blocks nothing."""
        with (
            TemporaryFile() as stdin,
            TemporaryFile() as stdout,
            TemporaryFile() as stderr,
            TemporaryDirectory() as empty,
        ):
            stdin.write(prompt.encode())
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    [self._program, *arguments],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=empty if self._settings.uses_preset else self._root,
                    env=self._environment() | variables,
                    start_new_session=True,
                )
            except OSError as error:
                raise Unavailable(f"`{self._name}` cannot be started ({error.strerror})", retries=0) from None
            try:
                self._watch(process, [stdout, stderr], progress)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            return process.returncode, _text_of(stdout), _text_of(stderr)

    def _watch(self, process: subprocess.Popen[bytes], outputs: list[IO[bytes]], progress: Progress) -> None:
        limit_s = self._settings.command_timeout_s
        ends = time.monotonic() + limit_s
        while process.poll() is None:
            progress.check()
            if time.monotonic() > ends:
                raise Unavailable(f"`{self._name}` ran past models.command_timeout_s, {limit_s:g} s", retries=1)
            if any(os.fstat(output.fileno()).st_size > OUTPUT_BYTES for output in outputs):
                raise BadReply(f"`{self._name}` printed more than the limit of {OUTPUT_BYTES // MIB} MiB.")
            time.sleep(POLL_S)


def _cloud() -> str | None:
    return next((name for name in _CLOUDS if os.environ.get(name, "").lower() not in ("", "0", "false")), None)


def _text_of(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read(OUTPUT_BYTES).decode(errors="replace")
