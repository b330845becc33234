"""Dictionary-learning reconstruction (Ravishankar and Bresler 2011), by K-SVD and orthogonal matching pursuit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from SlicerPrepAblation.research.inverse_crimes.kspace import to_image, to_kspace

PATCH = 8
STRIDE = 4
SPARSITY = 5
ROUNDS = 24
TRAINING_PATCHES = 1500
# A patch gets no more atoms once its error is below a level that falls between these, so aliasing goes first.
TOLERANCES = (0.15, 0.005)


def matching_pursuit(atoms: np.ndarray, signals: np.ndarray, sparsity: int, tolerance: float = 0) -> np.ndarray:
    """Find codes [signal, atom] of at most `sparsity` atoms each, by orthogonal matching pursuit.

    `signals` and `atoms` are rows, and the atoms have unit length.
    """
    gram, products = atoms @ atoms.T, signals @ atoms.T
    codes, energy = np.zeros_like(products), np.square(signals).sum(axis=1)
    active = np.flatnonzero(energy > tolerance**2)
    chosen = np.empty((len(active), 0), int)
    for count in range(1, sparsity + 1):
        fit = np.abs(products[active] - codes[active] @ gram)
        np.put_along_axis(fit, chosen, -1, axis=1)
        chosen = np.column_stack([chosen, fit.argmax(axis=1)])
        own = products[active[:, None], chosen]
        system = gram[chosen[:, :, None], chosen[:, None]] + 1e-6 * np.eye(count, dtype=gram.dtype)
        codes[active[:, None], chosen] = weights = np.linalg.solve(system, own[..., None])[..., 0]
        unfinished = energy[active] - (weights * own).sum(axis=1) > tolerance**2
        active, chosen = active[unfinished], chosen[unfinished]
    return codes


def ksvd_round(atoms: np.ndarray, signals: np.ndarray, sparsity: int) -> np.ndarray:
    """Run one round of K-SVD: each atom in turn becomes the first singular vector of what it alone has to explain."""
    codes, atoms = matching_pursuit(atoms, signals, sparsity), atoms.copy()
    residual = signals - codes @ atoms
    for number, atom in enumerate(atoms):
        if (users := np.flatnonzero(codes[:, number])).size:
            error = residual[users] + np.outer(codes[users, number], atom)
            atom[:] = np.linalg.eigh(error.T @ error)[1][:, -1]
            residual[users] = error - np.outer(error @ atom, atom)
    return atoms


def reconstruct(samples: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reconstruct an image from the k-space `samples` at `mask`.

    Each round learns atoms from the image, rebuilds its patches from them, and puts the measured samples back.
    The real and imaginary parts are patches of their own.
    """
    basis = fft.dct(np.eye(PATCH, dtype=np.float32), norm="ortho").T
    atoms, image = np.kron(basis, basis), to_image(samples)
    for turn, tolerance in enumerate(np.geomspace(*TOLERANCES, ROUNDS)):
        shift = rng.integers(PATCH, size=2)
        patches = _patches(np.roll(np.stack([image.real, image.imag]), shift, (1, 2)))
        signals = patches.reshape(-1, PATCH**2)
        means = signals.mean(axis=1, keepdims=True)
        signals = signals - means
        if turn % 4 == 3:
            atoms = ksvd_round(atoms, signals[rng.choice(len(signals), TRAINING_PATCHES)], SPARSITY)
        rebuilt = matching_pursuit(atoms, signals, SPARSITY + turn // 3, PATCH * tolerance) @ atoms + means
        real, imaginary = np.roll(_averaged(rebuilt.reshape(patches.shape), image.shape), -shift, (1, 2))
        image = to_image(np.where(mask, samples, to_kspace(real + 1j * imaginary)))
    return image


def _patches(parts: np.ndarray) -> np.ndarray:
    """Cut images into patches [part, row, column, y, x], which wrap round the edges as the Fourier transform does."""
    wrapped = np.pad(parts, [(0, 0), (0, PATCH - 1), (0, PATCH - 1)], "wrap")
    return sliding_window_view(wrapped, (PATCH, PATCH), (1, 2))[:, ::STRIDE, ::STRIDE]


def _averaged(patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = (np.arange(0, side, STRIDE) for side in shape)
    total, counts = np.zeros((2, *shape), np.float32), np.zeros(shape, np.float32)
    for y, x in np.ndindex(PATCH, PATCH):
        down, across = np.ix_((rows + y) % shape[0], (columns + x) % shape[1])
        total[:, down, across] += patches[..., y, x]
        counts[down, across] += 1
    return total / counts
