# SPDX-License-Identifier: MIT
"""What a model is told about a kernel. Every part has a size limit, and every figure is read from a record."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from qx.base.files import plain_text
from qx.contract.devices.device import Device
from qx.contract.records.evidence import has_digest
from qx.contract.records.experiment import APPLIED, CaseTiming, Experiment, Goal, Proposal, now
from qx.contract.workspace import Kernel
from qx.device.builds.compiler import first_diagnostic
from qx.device.builds.glue import glue_for
from qx.device.builds.units import local_headers
from qx.propose.models.prompts import clip

# In characters.
SOURCES_LIMIT = 60_000
HEADERS_LIMIT = 30_000
DIAGNOSTIC_LIMIT = 6_000
# In items.
RECENT_ATTEMPTS = 6
ATTEMPTS_WITH_DIFF = 2
BEST_OLDER_ATTEMPTS = 4
OWN_ATTEMPTS = 3
MOST_FAMILIES = 20
SIMILAR_WINS = 3
MOST_FINDINGS = 30
MOST_CASES = 12
MOST_FILES = 40

# Below this share of its roofline a kernel more likely has a bug than a bottleneck.
FAR_FROM_ROOFLINE = 0.25


@dataclass(frozen=True)
class Briefing:
    kernel: Kernel
    device: Device
    family: dict[str, str] = field(default_factory=dict)
    """The family's fields by their labels in the backlog, and its `Title`."""
    attempts: Sequence[Experiment] = ()
    """Of all families on this kernel, oldest first."""
    similar_wins: Sequence[Experiment] = ()
    """Of other kernels, the most alike first."""
    pending: Proposal | None = None
    """The author's last candidate for this kernel, while it is being judged."""
    profile: Experiment | None = None
    findings: list[str] = field(default_factory=list)
    beam: list[str] = field(default_factory=list)
    goal: Goal = "faster"

    @property
    def incumbents(self) -> list[str]:
        return serving_variants(self.kernel, self.device)


def serving_variants(kernel: Kernel, device: Device) -> list[str]:
    """Those that serve the priority cases, the weightiest first. None, for a contract that has no variant yet."""
    if not kernel.contract.variants:
        return []
    routing, weights = kernel.routing(device), dict[str, float]()
    for case in kernel.contract.priority_cases(device.device_class):
        variant = routing.setting_for(case).variant
        weights[variant] = weights.get(variant, 0) + case.weight
    return sorted(weights, key=lambda variant: -weights[variant]) or [kernel.contract.default]


@dataclass(frozen=True)
class ShownFile:
    path: str
    text: str | None
    """None where there was no room for it."""
    editable: bool


def kernel_facts(briefing: Briefing, share: float = 1) -> dict[str, object]:
    """For kernel.md. `share` scales the room for sources, where several kernels share one prompt."""
    kernel, device, contract = briefing.kernel, briefing.device, briefing.kernel.contract
    routing = kernel.routing(device) if contract.variants else None
    cases = [*contract.priority_cases(device.device_class), *contract.guard_cases(device.device_class)]
    sources, headers = _files_of(kernel, [*briefing.incumbents, *reversed(contract.variants)])
    return {
        "kernel": kernel,
        "contract_text": plain_text(kernel.workspace.read(kernel.contract_path) or ""),
        "reference_text": plain_text(kernel.workspace.read(kernel.reference_path) or ""),
        "routes": [(case, routing.setting_for(case).label if routing else "torch") for case in cases[: 2 * MOST_CASES]],
        "glue": "" if routing else f"  {glue_for(contract, contract.call, contract.dtypes[0])}",
        "sources": _shown(kernel, sources, int(SOURCES_LIMIT * share)),
        "headers": _shown(kernel, headers, int(HEADERS_LIMIT * share)),
    }


def evidence(briefing: Briefing) -> dict[str, object]:
    """For evidence.md: the profile, and the attempts so far, of which only the newest are told in full."""
    attempts, title = briefing.attempts, briefing.family.get("Title")
    own = [attempt for attempt in attempts if attempt.family == title][-OWN_ATTEMPTS:]
    told = list(dict.fromkeys(attempt.id for attempt in [*own, *reversed(attempts)]))[:RECENT_ATTEMPTS]
    older, recent = ([attempt for attempt in attempts if (attempt.id in told) == wanted] for wanted in (False, True))
    with_diff = [attempt.id for attempt in [*own[-1:], *recent[-ATTEMPTS_WITH_DIFF:]]]
    timed = sorted((attempt for attempt in older if attempt.comparison), key=_ratio, reverse=True)
    return {
        "profile": briefing.profile and _profile_facts(briefing.profile, briefing.kernel),
        "older_counts": Counter(f"{attempt.verdict} {attempt.reason}" for attempt in older).most_common(MOST_CASES),
        "best_older": timed[:BEST_OLDER_ATTEMPTS],
        "older_by_family": _by_family(older),
        "similar": [
            (win, "" if at else source_diff(win)) for at, win in enumerate(briefing.similar_wins[:SIMILAR_WINS])
        ],
        "recent": [
            {
                "record": attempt,
                "timings": [timing for timing in attempt.timings if timing.candidate][:MOST_CASES],
                "diagnostic": bounded_diagnostic(attempt.diagnostic),
                "notes": [each.reason for each in attempt.decisions if each.rule in ("spills", "credit")],
                # A win that was applied is among the sources.
                "diff": source_diff(attempt) if attempt.id in with_diff and attempt.verdict not in APPLIED else "",
            }
            for attempt in recent
        ],
    }


def chosen_findings(briefings: Sequence[Briefing]) -> list[str]:
    """Those that name a briefed kernel come before the others, and later ones before earlier."""
    findings = list(dict.fromkeys(finding for briefing in briefings for finding in briefing.findings))
    names = [briefing.kernel.name for briefing in briefings]
    return sorted(findings, key=lambda finding: any(name in finding for name in names))[::-1][:MOST_FINDINGS]


def is_far_from_roofline(profile: Experiment | None) -> bool:
    shares = [_roofline_share(profile, timing) for timing in profile.timings if timing.case.weight] if profile else []
    return any(share is not None and share < FAR_FROM_ROOFLINE for share in shares)


def bounded_diagnostic(text: str) -> str:
    return text if len(text) <= DIAGNOSTIC_LIMIT else first_diagnostic(text)


def editable_paths(kernel: Kernel) -> list[str]:
    sources, headers = _files_of(kernel, list(kernel.contract.variants))
    return [path for path in [*sources, *headers] if not kernel.workspace.settings.is_frozen(path)]


def _files_of(kernel: Kernel, variants: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paths of the sources, and of the workspace's headers that they include."""
    sources = list(dict.fromkeys(map(kernel.source_path, variants)))
    headers = dict.fromkeys(path for variant in variants for path in local_headers(kernel, variant))
    return sources, [path for path in headers if path not in sources]


def _shown(kernel: Kernel, paths: Iterable[str], room: int) -> list[ShownFile]:
    """Whole files while they fit. Only the first, which matters most, is cut rather than left out."""
    shown: list[ShownFile] = []
    for path in list(paths)[:MOST_FILES]:
        text = plain_text(kernel.workspace.read(path) or "")
        fitted = clip(text, room) if len(text) <= room or not shown else None
        room -= len(fitted or "")
        shown.append(ShownFile(path, fitted, not kernel.workspace.settings.is_frozen(path)))
    return shown


def _profile_facts(profile: Experiment, kernel: Kernel) -> dict[str, object]:
    return {
        "record": profile,
        "minutes_old": max(int((now() - profile.finished).total_seconds() / 60), 0),
        "stale": not all(has_digest(kernel.workspace.read(path), sha) for path, sha in profile.incumbent.items()),
        "roofline": profile.environment and profile.environment.roofline,
        "cases": [(timing, _roofline_share(profile, timing)) for timing in profile.timings[:MOST_CASES]],
    }


def _roofline_share(profile: Experiment, timing: CaseTiming) -> float | None:
    if not profile.environment or not (roofline := profile.environment.roofline):
        return None
    floor_us = max(timing.floor_us(roofline), roofline.launch_us)
    return floor_us / timing.baseline.median_us


def _ratio(attempt: Experiment) -> float:
    return attempt.comparison.ratio if attempt.comparison else 0


def _by_family(attempts: Sequence[Experiment]) -> list[tuple[str, int, Experiment]]:
    """Of the families that were at work last: how many attempts each has made, and its last."""
    counts, last = Counter(attempt.family for attempt in attempts), {attempt.family: attempt for attempt in attempts}
    return [(family, counts[family], attempt) for family, attempt in last.items() if family][-MOST_FAMILIES:]


def source_diff(candidate: Proposal) -> str:
    return "".join(change.diff() for change in candidate.patch.files if not change.path.endswith(".yaml"))
