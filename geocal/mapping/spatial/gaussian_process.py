"""Gaussian-process regression (Rasmussen and Williams 2006, chapters 2 and 5), in patches."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from geocal.mapping.spatial.covariance import Places, Term
from geocal.mapping.spatial.patches import Patch, Patches
from geocal.neighbours import chunks

# Targets are taken in groups whose work arrays have about this many elements.
CHUNK_ELEMENTS = 80_000


def cholesky(covariance: np.ndarray) -> np.ndarray:
    """The lower triangle L for which LLᵀ is the covariance, which is overwritten."""
    return lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]


def whitening(factor: np.ndarray) -> np.ndarray:
    """The inverse W of a Cholesky factor, so that WᵀW is the precision."""
    return lapack.dtrtri(factor, lower=True)[0]


class Posterior(NamedTuple):
    """`mean` is shaped (places, columns), and `variance` (places,)."""

    mean: np.ndarray
    variance: np.ndarray


class Solved(NamedTuple):
    """A patch's readings, their covariance's Cholesky factor L, and L⁻¹ times their values."""

    places: Places
    factor: np.ndarray
    whitened_values: np.ndarray


class GaussianProcess:
    """A zero-mean process, given readings with independent noise.

    Parameters
    ----------
    places : Places
        Of the readings.
    values : numpy.ndarray
        Shaped (readings, columns). Each column is a separate draw of the process.
    noise : numpy.ndarray
        Each reading's noise variance.
    patches : Patches
        Of the readings' positions.
    """

    def __init__(
        self, places: Places, values: np.ndarray, noise: np.ndarray, patches: Patches
    ) -> None:
        self.places, self.noise, self.patches = places.by_kernel(), noise, patches
        self._shape = values.shape
        varying = [loadings for _, loadings in self.places.terms if len(loadings) > 1]
        parts = [np.ones((len(noise), 1)), values, places.position, *varying]
        # A block is averaged by its readings' precisions.
        self._weighted = np.hstack(parts) / noise[:, None]
        ends = np.cumsum([part.shape[1] for part in parts]).tolist()
        self._columns = [slice(start, end) for start, end in pairwise(ends)]
        self._solved: dict[Patch, Solved] = {}

    def leave_one_out(self, partner: np.ndarray | None = None) -> Posterior:
        """Each reading less what the others predict, and the variance of that difference.

        `partner` gives, for each reading, another at the same position that is left out with it,
        or else the reading itself.
        """
        error = np.zeros(self._shape)
        variance = np.full(len(error), np.inf)
        partner = np.arange(len(error)) if partner is None else partner
        for patch in self.patches.all:
            if not len(patch.own):
                continue
            _, factor, whitened_values = self._solve(patch)
            # Its own readings come last, so their precision needs only that corner of the factor.
            rows, count = patch.own, len(patch.own)
            white = whitening(factor[-count:, -count:])
            weights = white.T @ whitened_values[-count:]
            other = np.searchsorted(rows, partner[rows]).clip(max=count - 1)
            paired = (rows[other] == partner[rows]) & (rows[other] != rows)
            precision = np.einsum("rc,rc->c", white, white)
            shared = np.einsum("rc,rc->c", white, white[:, other])
            ratio = np.where(paired, shared / precision[other], 0)
            variance[rows] = 1 / (precision - ratio * shared)
            pull = weights - ratio[:, None] * weights[other]
            error[rows] = pull * variance[rows, None]
        return Posterior(error, variance)

    def predict(self, targets: Places) -> Posterior:
        """The process at some places, without the noise. It is found in single precision."""
        count = len(targets.position)
        mean, explained = np.zeros((count, self._shape[1])), np.zeros(count)
        total = np.zeros(count)
        targets = targets.by_kernel()
        for patch, covered, shares in self.patches.shares(targets.position[:, :2]):
            seen, factor, whitened_values = self._solve(patch)
            factor, whitened_values = factor.astype(np.float32), whitened_values.astype(np.float32)
            for part in chunks(len(covered), len(factor), CHUNK_ELEMENTS):
                rows, share = covered[part], shares[part]
                cross = seen.covariance(targets.rows(rows), np.float32).T
                whitened = blas.strsm(1, factor, cross, side=1, lower=1, trans_a=1, overwrite_b=1)
                mean[rows] += share[:, None] * (whitened @ whitened_values)
                explained[rows] += share * np.einsum("tr,tr->t", whitened, whitened)
                total[rows] += share
        variance = targets.variance - explained / total
        return Posterior(mean / total[:, None], np.maximum(variance, 0))

    def _solve(self, patch: Patch) -> Solved:
        if patch not in self._solved:
            totals = patch.totals(self._weighted)
            precision = totals[:, 0]
            means = totals / precision[:, None]
            values, position, *varying = (means[:, columns] for columns in self._columns)
            terms = [
                Term(kernel, varying.pop(0) if len(loadings) > 1 else loadings)
                for kernel, loadings in self.places.terms
            ]
            seen = Places(position, terms)
            covariance = seen.covariance(seen)
            covariance.flat[:: len(totals) + 1] += 1 / precision
            factor = cholesky(covariance)
            self._solved[patch] = Solved(seen, factor, blas.dtrsm(1, factor, values, lower=1))
        return self._solved[patch]
