# SPDX-License-Identifier: MIT
"""A Gaussian process over settings, which says how much each unmeasured one is expected to improve on the best."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from qx.propose.search.space import Floats

_EXPECTED_NOISE = 0.01
# Standard deviations of the priors, in logarithms. A few dozen times cannot carry freely fitted length scales.
_AMPLITUDE_SPREAD, _LENGTH_SPREAD, _NOISE_SPREAD = 1.0, 0.35, 1.0
_REFIT_AFTER_GROWTH = 1.15


def scores(times: Sequence[float | None]) -> Floats:
    """Ranks as normal scores, the fastest highest and failures last, so that no outlier or unit matters."""
    values = np.array([np.inf if time is None else time for time in times])
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") + 1) / 2
    return np.asarray(-ndtri(ranks / (len(values) + 1)))


class Model:
    def __init__(self, relevances: Floats) -> None:
        lengths = Matern(relevances**-0.5, (1e-2, 1e3), nu=1.5)
        # The measured settings crowd where times are good, so their mean overrates the rest. A free level corrects it.
        level = ConstantKernel(10.0, "fixed")
        self._kernel = level + ConstantKernel(1.0) * lengths + WhiteKernel(_EXPECTED_NOISE)
        self._prior = self._kernel.theta
        self._spreads = np.array([_AMPLITUDE_SPREAD, *[_LENGTH_SPREAD] * len(relevances), _NOISE_SPREAD])
        self._fitted_at = 0

    def expected_gains(self, seen: Floats, targets: Floats, unseen: Floats, best: float, measured: int) -> Floats:
        refit = measured >= self._fitted_at * _REFIT_AFTER_GROWTH
        process = GaussianProcessRegressor(self._kernel, alpha=1e-4, optimizer=self._most_likely if refit else None)
        self._kernel = process.fit(seen, targets).kernel_
        self._fitted_at = measured if refit else self._fitted_at
        mean, deviation = process.predict(unseen, return_std=True)
        deviation = np.sqrt(np.maximum(deviation**2 - self._kernel.k2.noise_level, 1e-6))
        lead = (mean - best) / deviation
        return np.asarray(deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)))

    def _most_likely(
        self, misfit: Callable[[Floats], tuple[float, Floats]], start: Floats, bounds: Floats
    ) -> tuple[Floats, float]:
        """A few steps from the last fit towards the parameters most likely under data and priors together."""

        def with_priors(theta: Floats) -> tuple[float, Floats]:
            value, gradient = misfit(theta)
            distance = (theta - self._prior) / self._spreads
            return value + distance @ distance / 2, gradient + distance / self._spreads

        result = minimize(with_priors, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 5})
        return result.x, result.fun
