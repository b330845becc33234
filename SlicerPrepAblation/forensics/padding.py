"""Zero-padding of k-space: the spectrum falls off a cliff where the acquired band ends, and is flat from there on.

Taking the magnitude spreads noise past that edge, but only where the signal is weak. So the spectrum is taken from
stretches of bright tissue alone. Frequencies are fractions of the highest that the axis can hold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, special

MIN_LENGTH = 32
MIN_STRETCHES = 30
MAX_LINES = 1500
STRETCH_SHARE = 0.375
STRETCH_LENGTHS = (64, 128)
BRIGHTEST_SHARE = 0.3
FREQUENCIES = np.linspace(0, 1, 257)
# Scanners' filters taper the last tenth of an unpadded axis too.
MIN_FACTOR, MAX_FACTOR = 1.13, 5
REACH = 0.08
# How much more the spectrum must fall at an edge than it does on either side, in dB.
MIN_CLIFF_DB = 4.0
DOUBTFUL_CLIFF_DB = 2.5
# A smoothing kernel makes the spectrum rise again after a null, or fall steeply long before its end.
MAX_REBOUND_DB = 2.0
STEEP_DB = 9.0
KAISER_BETA = 7


@dataclass(frozen=True)
class Spectrum:
    """One axis's spectrum and padding. `factor` is 1 without padding, and `None` if `reason` keeps it unknown."""

    factor: float | None
    reason: str
    power_db: np.ndarray | None = None
    cliff_db: float = 0.0


def find_padding(voxels: np.ndarray, axis: int, blank: float | None = None) -> Spectrum:
    """Estimate the zero-padding along an array axis. `blank` is the value of any voxels that were masked out."""
    if voxels.shape[axis] < MIN_LENGTH:
        return Spectrum(None, f"it has under {MIN_LENGTH} voxels")
    length = min(int(np.clip(STRETCH_SHARE * voxels.shape[axis], *STRETCH_LENGTHS)), voxels.shape[axis])
    window = np.kaiser(length + 1, KAISER_BETA)[:-1]
    stretches = _bright_stretches(np.moveaxis(voxels, axis, -1), len(window), blank)
    if len(stretches) < MIN_STRETCHES:
        return Spectrum(None, "too few lines run through tissue")
    stretches = (stretches - (stretches @ window / window.sum())[:, None]) * window
    power = np.abs(fft.rfft(stretches, 2 * len(FREQUENCIES) - 2)) ** 2 / (window @ window)
    power_db = 10 * np.log10(power + 1e-12 * power.mean()).mean(axis=0)

    smooth = ndimage.gaussian_filter1d(power_db, 1.5)
    at, cliff_db, before_db = _steepest(smooth, length)
    beyond = smooth[(at < FREQUENCIES) & (FREQUENCIES < 0.97)]
    rebound_db = float((beyond - np.minimum.accumulate(beyond)).max())
    if cliff_db >= DOUBTFUL_CLIFF_DB and (rebound_db > MAX_REBOUND_DB or before_db > max(STEEP_DB, cliff_db)):
        return Spectrum(None, "the spectrum falls as after smoothing or interpolation", power_db, cliff_db)
    if cliff_db >= MIN_CLIFF_DB:
        return Spectrum(round(1 / _edge(power_db, at, window), 2), "the spectrum has an edge", power_db, cliff_db)
    if cliff_db >= DOUBTFUL_CLIFF_DB:
        return Spectrum(None, "the spectrum has a step, too small to be sure of", power_db, cliff_db)
    if _reach(length) > REACH:
        return Spectrum(None, "it is too short to show slight padding", power_db, cliff_db)
    return Spectrum(1.0, "the spectrum has no edge", power_db, cliff_db)


def _bright_stretches(voxels: np.ndarray, length: int, blank: float | None) -> np.ndarray:
    """Pick stretches of `length` voxels along the last axis that lie wholly in bright tissue."""
    sparse = voxels[..., ::4]
    tissue = sparse > sparse.mean() if blank is None else sparse != blank
    through = np.argwhere(tissue.mean(axis=-1) >= max(0.6 * tissue.mean(axis=-1).max(), 1e-9))
    chosen = np.random.default_rng(0).permutation(through)[:MAX_LINES]
    stretches = sliding_window_view(voxels[*chosen.T].astype(float), length, -1)[:, :: length // 4].reshape(-1, length)
    stretches = stretches[np.ptp(stretches, axis=1) > 0]
    middle = stretches[:, length // 8 : -(length // 8)]
    if blank is not None:
        stretches, middle = (part[(middle != blank).all(axis=1)] for part in (stretches, middle))
    darkest = np.partition(middle, length // 20, axis=1)[:, length // 20]
    return stretches[np.argsort(-darkest, kind="stable")[: max(int(BRIGHTEST_SHARE * len(darkest)), MIN_STRETCHES)]]


def _reach(length: int) -> float:
    """How far to either side of an edge its slope may extend: a short window blurs it more."""
    return max(REACH, 4 / length)


def _steepest(power_db: np.ndarray, length: int) -> tuple[float, float, float]:
    """Find the spectrum's sharpest drop. Returns its frequency, its excess in dB, and the fall before it."""
    reach = _reach(length)
    middles = np.arange(max(1 / MAX_FACTOR, 2.5 * reach), min(1 / MIN_FACTOR, 0.96 - reach), 0.005)

    def fall(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Per `2 * reach` of frequency."""
        first, last = (np.interp(end, FREQUENCIES, power_db) for end in (start, stop))
        return (first - last) * 2 * reach / (stop - start)

    before = fall(np.maximum(middles - 4 * reach, reach), middles - reach)
    after = fall(middles + reach * 0.75, np.minimum(middles + 3 * reach, 0.97))
    cliffs = fall(middles - reach, middles + reach) - np.maximum(np.maximum(before, np.abs(after)), 0)
    return float(middles[cliffs.argmax()]), float(cliffs.max()), float(before[cliffs.argmax()])


def _edge(power_db: np.ndarray, near: float, window: np.ndarray) -> float:
    """Locate the end of the acquired band at the foot of a drop, corrected for the window's leakage."""
    reach = _reach(len(window))
    top, floor = np.interp([near - reach, near + 1.25 * reach], FREQUENCIES, power_db)
    depth = 0.8 * (top - floor)
    past = np.flatnonzero((near - reach < FREQUENCIES) & (power_db < top - depth))[0]
    foot = np.interp(top - depth, power_db[[past, past - 1]], FREQUENCIES[[past, past - 1]])
    leakage = np.sqrt(np.sum(np.diff(window) ** 2) / (window @ window)) / np.pi
    return float(foot - leakage * max(-special.ndtri(10 ** (-min(depth, 50) / 10)), 0))
