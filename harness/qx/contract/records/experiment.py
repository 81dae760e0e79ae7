# SPDX-License-Identifier: MIT
"""The record of one experiment. Notebook entries, progress and the report all derive from it."""

import secrets
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict, Field

from qx.base.frozen import Frozen
from qx.contract.devices.device import Device, Roofline
from qx.contract.kernels.kernel import Case, Shapes
from qx.contract.kernels.routes import Setting
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason

Verdict = Literal["LANDED", "KEPT", "CANDIDATE", "MIXED", "REJECTED", "INCONCLUSIVE", "DEFERRED", "RECORDED"]
GateStatus = Literal["pass", "fail", "not_run"]
Goal = Literal["faster", "simpler", "fixes", "new"]
Proposer = Literal["search", "patch", "author", "advisor", "person", "qx"]
WINS: tuple[Verdict, ...] = ("LANDED", "KEPT", "CANDIDATE")
APPLIED: tuple[Verdict, ...] = ("LANDED", "KEPT")


class Recorded(Frozen):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False)


class Decision(Recorded):
    """What one rule decided, and why."""

    rule: str
    outcome: str
    reason: str


class Outcome(NamedTuple):
    verdict: Verdict
    reason: Reason
    explanation: str


class GateResult(Recorded):
    status: GateStatus = "not_run"
    detail: str = ""
    """Where it ran, or what failed."""
    cases: int = 0
    worst_case: str | None = None
    worst_error: float | None = None
    """In the case nearest its tolerance, as a share of the element's size plus its row's. None if not finite."""
    tolerance: float | None = None
    largest_sizes: dict[str, int] = {}
    """Each dimension's, over all the cases."""
    largest_tensor: int = 0
    """In elements."""
    broke_off: bool = False
    """It was due on this device, and did not come to an end."""
    unnamed: list[str] = []
    """Of a repository's gate: the patched kernels that its output never names."""


class Timing(Recorded):
    """One side at one case, in microseconds of device time."""

    setting: str
    median_us: float
    spread: float
    """The interquartile range over the median."""
    range_us: tuple[float, float]
    """The lowest and highest of five batch medians."""
    min_us: float
    max_us: float
    host_median_us: float
    samples_us: list[list[float]]
    """One list per round."""


class CaseTiming(Recorded):
    case: Case
    bytes_moved: float
    bytes_from_memory: float = 0
    """Those of them that the contract keeps out of the caches."""
    flops: float
    baseline: Timing
    candidate: Timing | None = None
    """None where only the incumbent was measured."""
    ratio: float | None = None
    """Baseline time over candidate time."""
    regresses: bool = False
    warmups: int
    others: dict[str, Timing] = {}
    """From `qx bench`: what a user would otherwise call, by name, timed in turns with `baseline`."""
    missing: dict[str, str] = {}
    """Why a name is not among `others`."""

    @property
    def fastest_other(self) -> str | None:
        return min(self.others, key=lambda name: self.others[name].median_us, default=None)

    def floor_us(self, roofline: Roofline) -> float:
        from_memory_us = roofline.from_memory_us(min(self.bytes_from_memory, self.bytes_moved))
        return max(roofline.floor_us(self.bytes_moved, self.flops, self.case.dtype), from_memory_us)


class Comparison(Recorded):
    ratio: float
    """The weighted geometric mean over the priority cases that the patch changes. Only `speedup` is a claim."""
    round_ratios: list[float]
    baseline_range_us: tuple[float, float]
    candidate_range_us: tuple[float, float]
    bar: float
    noise: float
    """The standard deviation of the rounds' log ratios."""
    attempts: int
    verified_calls: int


class Trial(Recorded):
    """One setting's screening in a search. It chooses a finalist and proves nothing."""

    setting: Setting
    status: Literal["ok"] | Reason
    times_us: dict[str, float] = {}
    """By case label. Cases after a hopeless one are missing."""
    detail: str = ""


class Search(Recorded):
    space_size: int
    trials: list[Trial]
    seconds: float
    choosing_seconds: float


class ModelUse(Recorded):
    role: str
    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    """The client reported no tokens, so they are qx's estimate."""
    usd: float | None = None
    """None where the client tells no price."""
    seconds: float = 0
    transcript: str | None = None


class BeamChange(Recorded):
    """What an experiment does to the backlog and the findings."""

    action: Literal["kill", "retire", "remove", "park", "add", "promote"]
    """`kill` and `retire` (finished) end a family on this device; `remove` takes it off the beam for all of them."""
    title: str
    reason: str = ""
    fields: dict[str, str] = {}
    """For `add` and `promote`: the family's fields, by their labels in the backlog."""
    advice: bool = False


class ProfileReport(Recorded):
    case: Case
    bottleneck: str
    conclusion: str
    figures: dict[str, float]
    trace: str | None = None


class Environment(Recorded):
    device: Device
    compiler: str
    flags: list[str]
    runtime: str
    host: str
    """A fingerprint."""
    torch: str
    cache: Literal["warm", "cold"]
    sandboxed: bool
    roofline: Roofline | None = None
    clock: Literal["tags", "cuda", "host"] | None = None
    """What timed the calls: SYCL's profiling tags, CUDA's events, or the host's clock where those fail their check."""
    driver_settings: dict[str, str] = {}
    """The user's environment variables that steer the SYCL runtime or the driver."""

    @property
    def label(self) -> str:
        """Figures may be compared where this is equal."""
        # A CPU has no other clock, and its records from before the clock was named stay comparable.
        clock = ", the host's clock" if self.clock == "host" and not self.device.traits.is_host else ""
        return f"{self.device.name}, driver {self.device.driver}, {self.compiler}, host {self.host}{clock}"


def new_id() -> str:
    return f"x{secrets.token_hex(4)}"


def now() -> datetime:
    return datetime.now(UTC).astimezone()


class Proposal(Recorded):
    """A candidate and why it is tried. It holds no figure that a verdict rests on."""

    kernel: str | None
    title: str
    hypothesis: str = ""
    family: str | None = None
    """The family's title."""
    step: str | None = None
    proposer: Proposer = "person"
    goal: Goal = "faster"
    patch: Patch = Patch()
    search: Search | None = None
    decisions: list[Decision] = []
    beam_changes: list[BeamChange] = []
    model_use: list[ModelUse] = []
    refers_to: list[str] = []
    """The ids of the experiments that this one reruns, combines, accepts, rejects or reverts."""

    def with_decisions(self, *decisions: Decision) -> Self:
        return self.replace(decisions=[*self.decisions, *decisions])

    def outcome_of(self, rule: str) -> str | None:
        return next((decision.outcome for decision in self.decisions if decision.rule == rule), None)


class Experiment(Proposal):
    format_version: Literal[1, 2] = Field(1, alias="schema")
    """2 where the patch is abridged."""
    id: str = Field(default_factory=new_id, pattern=r"^[\w-]+$")
    run: str = ""
    finished: datetime = Field(default_factory=now)
    seconds: float = 0
    stage_seconds: dict[str, float] = {}
    """Where that time went: compiling, the gates, timing, the sanitizer, and so on."""
    verdict: Verdict
    reason: Reason
    explanation: str
    """Why this verdict followed, in a sentence or two."""
    device: str
    node: str | None = None
    """Ray's id of the node that held the device."""
    speedup: float | None = None
    gates: dict[str, GateStatus] = {"oracle": "not_run", "parity": "not_run"}
    gate_results: dict[str, GateResult] = {}
    """`oracle` and `parity`; for a finalist also `sanitizer` and the repository's own gates."""
    error_budget: dict[str, float] = {}
    """The contract's, by dtype, where a person has set one."""
    also_built: list[str] = []
    """The settings that the patch reaches and this device does not run, as far as they compiled."""
    waits: list[str] = []
    """Why a win may not be applied."""
    diagnostic: str = ""
    """The compiler's or the worker's words, bounded. For a failed gate: what is wrong, without the hidden case."""
    timed_at: list[Shapes] = []
    """The shapes that `--shape` put in the place of the contract's priority shapes."""
    timings: list[CaseTiming] = []
    comparison: Comparison | None = None
    profile: ProfileReport | None = None
    route: str | None = None
    """Where the incumbent's route came from."""
    vendor: str | None = None
    incumbent: dict[str, str] = {}
    """Path to SHA-256, before the patch, of the contract, reference, route, and the sources and headers that ran."""
    candidate_inputs: dict[str, str] = {}
    """The same for the further sources and headers that only the candidate ran, and that the patch leaves alone."""
    binaries: dict[str, list[str]] = {}
    """SHA-256 of the libraries on each side."""
    stale_devices: list[str] = []
    """Devices whose records of an edited source no longer describe it."""
    seed: int | None = None
    environment: Environment | None = None
    shipped_flags: list[str] | None = None
    """The repository's own optimization and floating-point flags, with which both sides were built in place of qx's."""
    command: list[str] = []
    commit: str | None = None
    """HEAD when it was judged."""

    @property
    def inputs(self) -> dict[str, str]:
        """Every file outside the patch on which the verdict rests."""
        return self.incumbent | self.candidate_inputs

    @property
    def flags(self) -> list[str]:
        """What both sides were built with."""
        flags = self.environment.flags if self.environment else []
        if self.shipped_flags is None:
            return flags
        return [*(flag for flag in flags if flag.startswith("-fsycl")), *self.shipped_flags]

    @property
    def proposal(self) -> Proposal:
        return Proposal(**{name: getattr(self, name) for name in Proposal.model_fields})

    @classmethod
    def of(cls, proposal: Proposal, **outcome: object) -> "Experiment":
        return cls.model_validate({name: getattr(proposal, name) for name in Proposal.model_fields} | outcome)
