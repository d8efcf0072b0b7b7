"""The interval around a benchmark score."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def mean_interval(scores: Sequence[float]) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of independent scores between 0 and 1.

    Partial scores vary less than pass/fail ones with the same mean, so they count as a larger
    sample. Two pass/fail scores' worth of variance is added, lest a few alike scores look certain.
    """
    count = len(scores)
    mean = fsum(scores) / count
    widest = mean * (1 - mean)
    variance = (fsum((score - mean) ** 2 for score in scores) + 2 * widest) / (count + 2)
    size = count * widest / variance if widest > 0 else count
    centre = (mean + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * sqrt(max(0.0, widest) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return min(mean, max(0.0, centre - half)), max(mean, min(1.0, centre + half))
