"""The beta and Student distributions in plain Python: SciPy takes longer to import than a run."""

from functools import lru_cache
from math import exp, expm1, lgamma, log, log1p, pi, sqrt

_WIDEST_LOGIT = 700.0  # exp() overflows a little above this


def incomplete_beta(x: float, a: float, b: float) -> float:
    """The CDF of Beta(a, b) at x."""
    if not 0 < x < 1:
        return float(x >= 1)
    return exp(_log_share(x, 1 - x, a, b)[0])


def beta_quantile(p: float, a: float, b: float) -> float:
    if not 0 < p < 1:
        return float(p >= 1)
    logit = _logit_quantile(p, a, b) if p <= 0.5 else -_logit_quantile(1 - p, b, a)
    return 1 / (1 + exp(-logit))


def t_quantile(p: float, degrees: float) -> float:
    """The p-quantile of Student's t, for 0 < p < 1."""
    if p == 0.5:
        return 0.0
    # degrees / (degrees + t²) follows Beta(degrees / 2, 1 / 2).
    tails = 2 * min(p, 1 - p)
    if tails <= 0.5:
        logit = -_logit_quantile(tails, degrees / 2, 0.5)
    else:
        logit = _logit_quantile(1 - tails, 0.5, degrees / 2)
    size = sqrt(degrees) * exp(logit / 2)
    return size if p > 0.5 else -size


@lru_cache(4096)  # counts of passes recur from slice to slice, and from look to look
def _logit_quantile(p: float, a: float, b: float) -> float:
    """log(x / (1 - x)) at the quantile x, for p up to a half.

    The log of the share is concave in the logit, so Newton's method needs no bracket.
    """

    def bounded(logit: float) -> float:
        return max(-_WIDEST_LOGIT, min(_WIDEST_LOGIT, logit))

    spread, tail = sqrt(1 / a + 1 / b), sqrt(-2 * log(p))
    # The normal quantile, to 0.003 (Abramowitz and Stegun, 26.2.22).
    z = tail - (2.30753 + 0.27061 * tail) / (1 + tail * (0.99229 + 0.04481 * tail))
    logit = bounded(log(a / b) - z * spread)
    for _ in range(100):
        share, density = _log_share(1 / (1 + exp(-logit)), 1 / (1 + exp(logit)), a, b)
        previous, logit = logit, bounded(logit - (share - log(p)) * exp(share - density))
        # What is left after a step is about its square.
        if abs(logit - previous) < max(1e-7 * min(1, spread), 1e-12 * max(1, abs(logit))):
            break
    return logit


def _log_share(x: float, y: float, a: float, b: float) -> tuple[float, float]:
    """The logs of the share below x, and of the density of the logit there.

    y is 1 - x, given apart because either may be too near 0 to be had from the other.
    """
    density = _log_density(x, y, a, b)
    if x * (b + 1) < y * (a + 1):
        return density - log(_fraction(x, y, a, b)), density
    return log(-expm1(density - log(_fraction(y, x, b, a)))), density


def _log_density(x: float, y: float, a: float, b: float) -> float:
    """log(x^a y^b / B(a, b)), taken about the mean so that huge a and b cancel no digits."""
    gap = a * y - b * x
    left = log1p(-gap / a) if gap < a / 2 else log(x) + log1p(b / a)
    right = log1p(gap / b) if -gap < b / 2 else log(y) + log1p(a / b)
    peak = log(a * b / (2 * pi * (a + b))) / 2 + _stirling(a + b) - _stirling(a) - _stirling(b)
    return peak + a * left + b * right


def _stirling(z: float) -> float:
    """What Stirling's formula leaves out of log Γ(z)."""
    if z < 20:
        return lgamma(z) - (z - 0.5) * log(z) + z - log(2 * pi) / 2
    w = 1 / (z * z)
    return (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z


def _fraction(x: float, y: float, a: float, b: float) -> float:
    """DiDonato and Morris's continued fraction for density / share, by Lentz's method."""
    gap = a * y - b * x + 1
    value = upper = a * gap / (a + 1)
    lower, m = 0.0, 0
    while True:
        m += 1
        odd = a + (2 * m - 1)
        part = m * (b - m) * x / odd
        numerator = (a + (m - 1)) * (a + b + (m - 1)) * x / odd * part
        denominator = m + part + (a + m) * (gap + m * (1 + y)) / (odd + 2)
        lower = 1 / (denominator + numerator * lower)
        upper = denominator + numerator / upper
        value *= upper * lower
        if not abs(upper * lower - 1) > 1e-15:
            return value
