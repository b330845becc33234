"""The interval and p-value of a mean difference with several independent sources of error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

SMALLEST_P = 1e-30


class VarianceEstimate(NamedTuple):
    """One source's estimated variance of the mean difference, and its degrees of freedom."""

    variance: float
    freedom: float


def half_width(errors: Sequence[VarianceEstimate], alpha: float) -> float:
    """Half the width of Banerjee's (1960) interval, in which each source has its own t. With one it is Student's.

    Unlike Satterthwaite's, it keeps its level even when a variance from three seeds happens to come out small.
    """
    return float(np.sqrt(sum(stats.t.isf(alpha / 2, error.freedom) ** 2 * error.variance for error in errors)))


def p_value(difference: float, errors: Sequence[VarianceEstimate]) -> float:
    """The two-sided p-value, which is the level at which the interval of `half_width` just reaches zero."""
    errors = [error for error in errors if error.variance > 0]
    if not errors or difference == 0:
        return float(difference == 0)
    if len(errors) == 1:
        return float(2 * stats.t.sf(abs(difference) / np.sqrt(errors[0].variance), errors[0].freedom))
    if half_width(errors, SMALLEST_P) < abs(difference):
        return SMALLEST_P
    return float(
        np.exp(optimize.brentq(lambda x: half_width(errors, np.exp(x)) - abs(difference), np.log(SMALLEST_P), 0))
    )
