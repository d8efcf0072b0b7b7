"""The interval around a benchmark score."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist

Z_95 = NormalDist().inv_cdf(0.975)


def mean_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean of independent scores between 0 and 1. Wilson's for pass/fail.

    The low end allows for zeros that the sample may have missed and the high end for ones, so a
    few alike scores do not look certain.
    """
    count = len(scores)
    mean = fsum(scores) / count
    variance = fsum((score - mean) ** 2 for score in scores) / count
    low, high = mean - _reach(mean, variance, count), mean + _reach(1 - mean, variance, count)
    return max(0.0, low), min(1.0, high)


def _reach(room: float, variance: float, count: int) -> float:
    """How far the mean can move towards a bound that is `room` away, by mixing in that bound.

    Solves reach² = z² V / count, where V = (1 - reach / room) (variance + reach room) is the
    mixture's variance.
    """
    if room <= 0:
        return 0.0
    k = Z_95**2 / count
    slope = k * (room - variance / room)
    return (slope + sqrt(slope**2 + 4 * (1 + k) * k * variance)) / (2 * (1 + k))
