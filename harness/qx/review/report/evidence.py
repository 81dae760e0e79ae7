# SPDX-License-Identifier: MIT
"""Each experiment's full evidence, packed so that the page carries thousands and unpacks only the one it shows."""

import base64
import json
import math
import statistics
import zlib
from collections.abc import Sequence

import numpy as np

from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.review import wording
from qx.review.history import ReviewHistory

PACK_SIZE = 50
"""Experiments compressed together. Neighbours share most of their words."""
_SAMPLES_PER_ROUND = 40
_FINE_SCALE = 0.005


def packs(history: ReviewHistory, experiments: Sequence[Experiment]) -> list[str]:
    groups = (experiments[start : start + PACK_SIZE] for start in range(0, len(experiments), PACK_SIZE))
    return [
        _base64(zlib.compress(json.dumps([_evidence(history, each) for each in group]).encode())) for group in groups
    ]


def _evidence(history: ReviewHistory, experiment: Experiment) -> dict[str, object]:
    profile = experiment.profile
    return {
        "waits": history.reasons_to_wait(experiment) if history.waits(experiment) else [],
        "allowances": wording.allowances(experiment),
        "diff": experiment.patch.diff(),
        "gates": wording.gate_grid(experiment) if experiment.patch.files or experiment.gate_results else None,
        "diagnostic": experiment.diagnostic,
        "timings": wording.timing_grid(experiment),
        "measured": wording.timing_note(experiment),
        "samples": [_sides(experiment, timing) for timing in experiment.timings],
        "profile": f"{profile.case.label}: {profile.conclusion}" if profile else "",
        "decisions": [[each.rule, each.outcome, each.reason] for each in experiment.decisions],
        "provenance": wording.provenance(experiment),
    }


def _sides(experiment: Experiment, timing: CaseTiming) -> list[dict[str, object]]:
    sides = [*zip(wording.side_names(experiment), (timing.baseline, timing.candidate), strict=True)]
    sides += [(wording.baseline_name(name), side) for name, side in timing.others.items()]
    return [_samples(side) | {"name": name} for name, side in sides if side and any(side.samples_us)]


def _samples(side: Timing) -> dict[str, object]:
    """A byte per sample, on a scale that is fine near the median and coarse among outliers. samples.js reverses it."""
    rounds = [samples[:: math.ceil(len(samples) / _SAMPLES_PER_ROUND)] for samples in side.samples_us if samples]
    # Thinning would move the rounds' medians, so they then follow the samples.
    is_thinned = any(len(samples) > _SAMPLES_PER_ROUND for samples in side.samples_us)
    medians = [statistics.median(samples) for samples in side.samples_us if samples and is_thinned]
    times = np.array([sample for samples in rounds for sample in samples] + medians)
    median = max(side.median_us, 1e-6)
    scaled = np.arcsinh(np.log(np.maximum(times, 1e-6) / median) / _FINE_SCALE)
    low, step = float(scaled.min()), float(np.ptp(scaled)) / 255 or 1
    return {
        "median": median,
        "scale": [_FINE_SCALE, round(low, 4), round(step, 6)],
        "rounds": [len(samples) for samples in rounds],
        "total": sum(map(len, side.samples_us)),
        "codes": _base64(np.rint((scaled - low) / step).astype(np.uint8).tobytes()),
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
