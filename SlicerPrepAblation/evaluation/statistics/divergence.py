"""How far a lesion's intensities lie from those of healthy brain (Kondrateva et al., arXiv 2204.05278)."""

import numpy as np
from scipy import stats

RULES: dict[str, int | str] = {"100 bins": 100, "Freedman-Diaconis": "fd", "Sturges": "sturges"}
FLOOR = 1e-8
MAX_BINS = 10_000


def kl_divergence(healthy: np.ndarray, lesion: np.ndarray, rule: int | str) -> float:
    """The Kullback-Leibler divergence in bits of a lesion's intensities from healthy brain's, on shared bins."""
    pooled = np.concatenate([healthy, lesion]).astype(float)
    if rule == "fd" and stats.iqr(pooled) * MAX_BINS < np.ptp(pooled):
        rule = MAX_BINS
    bins = len(np.histogram_bin_edges(pooled, rule)) - 1
    p, q = (
        np.maximum(np.histogram(part, bins, (pooled.min(), pooled.max()))[0] / len(part), FLOOR)
        for part in np.split(pooled, [len(healthy)])
    )
    return float(np.sum(p * np.log2(p / q)))


def mean_divergences(healthy: np.ndarray, lesion: np.ndarray) -> dict[str, float]:
    """The mean divergence over the channels of two [voxel, channel] arrays, by each rule for bins."""
    if not (len(healthy) and len(lesion)):
        return {}
    pairs = list(zip(healthy.T, lesion.T, strict=True))
    return {name: float(np.mean([kl_divergence(*pair, rule) for pair in pairs])) for name, rule in RULES.items()}
