"""How the air changes with terrain, a background field and covariates.

log(value + offset) has a term b·g, where g holds each layer's value at a place. The slopes b are
those that best predict each site's departure from its neighbours, so they are earned on
leave-one-out error. Readings are divided by the trend, mapped, and multiplied by it again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.mapping.decay import decay
from geocal.mapping.layers import BACKGROUND, ELEVATION, PREFIX, layer_names
from geocal.mapping.points import Points
from geocal.mapping.summary import GridSummary
from geocal.neighbours import nearest_others


class Prior(NamedTuple):
    mean: float
    sd: float
    lowest: float
    highest: float


class Trend(NamedTuple):
    """A slope for each layer, its variance, and the share of it that the readings settled."""

    names: list[str]
    slopes: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    def factor(self, terms: np.ndarray) -> np.ndarray:
        """On the root scale, which is half of the logarithm."""
        return np.exp(terms @ self.slopes / 2)


@dataclass(frozen=True)
class TrendModel:
    """Evidence is normal equations, shaped (layers, layers + 1), which add up.

    Attributes
    ----------
    scale_height_m : float
        Terrain's term is 1 − exp(−height / this), so most change is in the lowest air. [m]
    terrain, background, covariate : Prior
        Of the slopes. Air is usually cleaner higher up; the others must earn any weight at all.
    site_m : float
        Sensors in a cube of this side are one site, since they share their errors. [m]
    neighbours : int
    least_scatter : float
        Departures are never taken to have a smaller standard deviation.
    half_life_hours, worth_hours : float
        How fast earlier hours fade, and how many hours of evidence they are worth at most. [h]
    reaching : float
        A background with this slope, and mostly settled, takes the map beyond the instruments.
    """

    scale_height_m: float = 1000
    terrain: Prior = Prior(-0.5, 0.4, -4, 4)
    background: Prior = Prior(0, 0.5, 0, 1.5)
    covariate: Prior = Prior(0, 0.03, -0.5, 0.5)
    site_m: float = 3000
    neighbours: int = 8
    least_scatter: float = 0.08
    half_life_hours: float = 12
    worth_hours: float = 2
    reaching: float = 0.3

    def terms(self, points: Points) -> np.ndarray:
        """g, shaped (points, layers)."""
        terms = np.empty((points.size, len(names := layer_names(points))))
        for term, name in zip(terms.T, names, strict=True):
            values = points[PREFIX + name]
            term[:] = -np.expm1(-values / self.scale_height_m) if name == ELEVATION else values
        return terms

    def evidence(self, points: Points, level: np.ndarray) -> np.ndarray:
        """From instruments of one kind, given the logarithms of their readings."""
        count = len(layer_names(points))
        if not count or points.size < 4:
            return np.zeros((count, count + 1))
        cubes = np.floor(points.position / self.site_m).astype(np.int64)
        site = np.unique(cubes @ 2 ** (20 * np.arange(cubes.shape[1])), return_inverse=True)[1]
        members = np.bincount(site)
        columns = np.column_stack([points.xy, self.terms(points), level])
        means = np.column_stack([np.bincount(site, column) for column in columns.T])
        xy, values = np.split(means / members[:, None], [2], axis=1)
        if len(xy) < 4:
            return np.zeros((count, count + 1))
        distance, index = nearest_others(xy, self.neighbours)
        closeness = members[index] ** 0.5 / (distance**2 + self.site_m**2)
        closeness /= closeness.sum(axis=1, keepdims=True)
        departure = values - np.einsum("sk,skv->sv", closeness, values[index])
        # Iteratively reweighted, as for Student's t, so that a faulty site has little say.
        residual = departure[:, -1]
        for _ in range(3):
            scatter = max(1.4826 * np.median(abs(residual)), self.least_scatter)
            weight = members / (members + 1) / (scatter**2 + residual**2 / 4)
            equations = (departure[:, :-1].T * weight) @ departure
            slopes = np.linalg.solve(equations[:, :-1] + np.eye(count), equations[:, -1])
            residual = departure[:, -1] - departure[:, :-1] @ slopes
        return equations

    def fit(self, names: list[str], now: np.ndarray, earlier: Mapping[int, np.ndarray]) -> Trend:
        """From this hour's evidence, and that of earlier ones by age."""
        if not names:
            return Trend(names, *np.empty((3, 0)))
        if earlier:
            weights = decay(list(earlier), self.half_life_hours)
            weights *= self.worth_hours / max(weights.sum(), self.worth_hours)
            now = now + np.tensordot(weights, list(earlier.values()), 1)
        own = {ELEVATION: self.terrain, BACKGROUND: self.background}
        prior = Prior(*np.transpose([own.get(name, self.covariate) for name in names]))
        covariance = np.linalg.inv(now[:, :-1] + np.diag(1 / prior.sd**2))
        slopes = covariance @ (now[:, -1] + prior.mean / prior.sd**2)
        variances = np.diag(covariance)
        # A slope that chance could have given is dropped, unless there is reason to expect it.
        earned = np.where(prior.mean, 1, np.maximum(1 - 2 * variances / (slopes**2 + 1e-12), 0))
        slopes = np.clip(earned * slopes, prior.lowest, prior.highest)
        settled = earned * (slopes != 0) * (1 - variances / prior.sd**2)
        return Trend(names, slopes, earned * variances, settled)

    def reaches(self, trend: Trend) -> bool:
        rows = zip(trend.names, trend.slopes, trend.weights, strict=True)
        return any(n == BACKGROUND and s >= self.reaching and w >= 0.8 for n, s, w in rows)

    def describe(self, trend: Trend) -> list[GridSummary]:
        return [
            self._describe(*row)
            for row in zip(trend.names, trend.slopes.tolist(), trend.weights.tolist(), strict=True)
        ]

    def _describe(self, name: str, slope: float, weight: float) -> GridSummary:
        step, unit = {
            ELEVATION: (-np.expm1(-500 / self.scale_height_m), "500 m above the lowlands"),
            BACKGROUND: (np.log(2), "where the background is twice as high"),
        }.get(name, (1, f"where {name} is one standard deviation higher"))
        effect = 100 * float(np.expm1(slope * step))
        words = f"The map is up to {abs(effect):.0f}% {'higher' if effect > 0 else 'lower'} {unit}."
        return {
            "name": name,
            "slope": round(slope, 4),
            "effect": round(effect, 1),
            "unit": f"% {unit}",
            "weight": round(weight, 3),
            "words": words if abs(effect) >= 0.5 else f"The {name} grid made no difference.",
        }
