"""Covariances that are sums of terms, each a kernel of distance times a product of loadings.

A term with constant loadings is stationary. One with a constant kernel is a linear regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from geocal.neighbours import squared_distances

# A correlation under exp(-this) is lost in single precision. Arithmetic on tiny numbers is slow.
MOST_DECAY = 16


class Kernel(NamedTuple):
    """The correlation exp(-(distance / range_m) ** power): exponential for 1, Gaussian for 2."""

    range_m: float
    power: int = 1

    @property
    def reach_m(self) -> float:
        """The distance beyond which the correlation is nothing."""
        return self.range_m * MOST_DECAY ** (1 / self.power)

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        exponent = distance * (-1 / self.range_m)
        if self.power == 2:
            exponent *= -exponent
        return np.exp(exponent.clip(-MOST_DECAY, 0, out=exponent), out=exponent)


EVERYWHERE = Kernel(np.inf)


class Term(NamedTuple):
    """Adds kernel(distance) · loadings[i] @ loadings[j] to the covariance of places i and j.

    `loadings` has a row for each place, or one row for them all.
    """

    kernel: Kernel
    loadings: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, *parts: np.ndarray | float) -> Self:
        """From numbers, columns shaped (places,), and blocks shaped (places or 1, any)."""
        blocks = [
            each if each.ndim == 2 else each.reshape(-1, 1) for each in map(np.asarray, parts)
        ]
        return cls(kernel, side_by_side(blocks))


def side_by_side(blocks: Sequence[np.ndarray], rows: int | None = None) -> np.ndarray:
    """As `numpy.hstack`, but a block of one row is repeated."""
    if rows is None:
        rows = next((len(block) for block in blocks if len(block) != 1), 1)
    joined, start = np.empty((rows, sum(block.shape[1] for block in blocks))), 0
    for block in blocks:
        joined[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return joined


@dataclass(frozen=True)
class Places:
    """Where a process is observed or wanted.

    Attributes
    ----------
    position : numpy.ndarray
        Shaped (places, 2 or more). Every axis counts toward distance. [m]
    terms : sequence of Term
        Of the covariance. Two sets of places that are compared have the same kernels.
    """

    position: np.ndarray
    terms: Sequence[Term]

    def rows(self, which: np.ndarray) -> Self:
        terms = [Term(k, each if len(each) == 1 else each[which]) for k, each in self.terms]
        return type(self)(self.position[which], terms)

    def plus(self, terms: Sequence[Term]) -> Self:
        return type(self)(self.position, [*self.terms, *terms])

    def by_kernel(self) -> Self:
        """The same covariance with one term for each kernel, which is quicker to evaluate."""
        blocks: dict[Kernel, list[np.ndarray]] = {}
        for kernel, loadings in self.terms:
            blocks.setdefault(kernel, []).append(loadings)
        terms = [Term(k, side_by_side(b) if len(b) > 1 else b[0]) for k, b in blocks.items()]
        return type(self)(self.position, terms)

    @property
    def variance(self) -> np.ndarray:
        """The prior variance at each place."""
        squares = (np.einsum("pl,pl->p", each, each) for _, each in self.terms)
        return sum(squares, np.zeros(len(self.position)))

    def covariance(self, other: Self, dtype: type = np.float64) -> np.ndarray:
        """Shaped (these places, the other's).

        The kernels are evaluated in single precision. Only a regression's variance can dwarf the
        noise, and need a `dtype` that is more exact.
        """
        distance = np.sqrt(squared_distances(self.position, other.position), dtype=np.float32)
        spatial = np.zeros_like(distance)
        regression: np.ndarray = np.zeros((), dtype)
        nearest = distance.min(axis=1)
        farthest = nearest.max()
        for (kernel, left), (_, right) in zip(self.terms, other.terms, strict=True):
            if kernel == EVERYWHERE:
                regression = regression + np.dot(left.astype(dtype), right.astype(dtype).T)
                continue
            rows = slice(None) if farthest < kernel.reach_m else nearest < kernel.reach_m
            own = left if len(left) == 1 else left[rows]
            term = kernel(distance[rows])
            term *= np.dot(own.astype(np.float32), right.astype(np.float32).T)
            spatial[rows] += term
        return spatial + regression

    def components(self) -> np.ndarray:
        """Each term's covariance among these places, shaped (terms, places, places)."""
        distance = np.sqrt(squared_distances(self.position, self.position))
        correlations = {kernel: kernel(distance) for kernel in {term.kernel for term in self.terms}}
        found = np.empty((len(self.terms), *distance.shape))
        for component, (kernel, loadings) in zip(found, self.terms, strict=True):
            np.multiply(correlations[kernel], np.dot(loadings, loadings.T), out=component)
        return found
