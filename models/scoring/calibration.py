"""Map logits to probabilities that are calibrated on the validation split.

SciPy is imported only when fitting, because importing it would slow the start-up of `predict`.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from models.config.schema import FrozenModel
from models.examples import Logits
from models.scoring.metrics import MetricAccumulator

_SLOPE_BOUNDS = (0.02, 20.0)
_SATURATED_LOGIT = 20  # the sigmoid of ±20 is within 3e-9 of 1 or 0


class TemperatureScaling(FrozenModel):
    """Calibrates class logits. `scale` is the inverse temperature, so the argmax is unchanged."""

    scale: float = 1.0

    def __call__(self, logits: Logits) -> NDArray[np.float64]:
        """Return probabilities (..., classes) for `logits` (..., classes)."""
        return torch.from_numpy(logits.astype(float) * self.scale).softmax(-1).numpy()


class PlattScaling(FrozenModel):
    """Calibrates the probability that an extracted term is an exact match."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, log_odds: float) -> float:
        return float(1 + np.tanh((self.slope * log_odds + self.offset) / 2)) / 2


class Calibration(FrozenModel):
    """The calibrators of aspect labels, given terms and extracted terms."""

    labels: TemperatureScaling
    terms: TemperatureScaling
    found: PlattScaling


def fit_calibration(accumulator: MetricAccumulator) -> Calibration:
    labels, terms = (
        fit_temperature_scaling(
            [result.logits for result in results], [result.gold for result in results]
        )
        for results in (accumulator.labels, accumulator.terms)
    )
    log_odds = [value for matches in accumulator.span_matches for value in matches.log_odds]
    is_correct = [value for matches in accumulator.span_matches for value in matches.is_correct]
    return Calibration(labels=labels, terms=terms, found=fit_platt_scaling(log_odds, is_correct))


def fit_temperature_scaling(
    logits: Sequence[Logits], gold_classes: Sequence[int]
) -> TemperatureScaling:
    """Fit the maximum-likelihood scale to `logits` (samples, classes).

    The targets are smoothed, so that a small sample does not produce extreme probabilities.
    """
    from scipy.special import log_softmax

    if not gold_classes:
        return TemperatureScaling()
    logit_matrix = np.array(logits, float)
    targets = np.eye(logit_matrix.shape[1])[list(gold_classes)] + 1 / len(gold_classes)

    def compute_loss(scale: float) -> float:
        return float(-(targets * log_softmax(logit_matrix * scale, axis=-1)).sum())

    return TemperatureScaling(scale=_find_best_slope(compute_loss))


def fit_platt_scaling(log_odds: Sequence[float], is_correct: Sequence[bool]) -> PlattScaling:
    """Fit the maximum-likelihood increasing sigmoid, with Platt's smoothed targets."""
    from scipy.optimize import brentq
    from scipy.special import expit

    if not is_correct:
        return PlattScaling()
    correct_count = sum(is_correct)
    incorrect_count = len(is_correct) - correct_count
    targets = np.where(
        is_correct, (correct_count + 1) / (correct_count + 2), 1 / (incorrect_count + 2)
    )
    values = np.asarray(log_odds, float)

    def solve_offset(slope: float) -> float:
        """The optimal offset for `slope` makes the mean probability equal the mean target."""
        low = -slope * values.max() - _SATURATED_LOGIT
        high = -slope * values.min() + _SATURATED_LOGIT
        return float(brentq(lambda x: (expit(slope * values + x) - targets).mean(), low, high))

    def compute_loss(slope: float) -> float:
        logits = slope * values + solve_offset(slope)
        return float((np.logaddexp(0, logits) - targets * logits).sum())

    slope = _find_best_slope(compute_loss)
    return PlattScaling(slope=slope, offset=solve_offset(slope))


def _find_best_slope(compute_loss: Callable[[float], float]) -> float:
    """Return the slope within `_SLOPE_BOUNDS` that minimizes the convex `compute_loss`."""
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(compute_loss, bounds=_SLOPE_BOUNDS, method="bounded").x)
