"""The sensors' weighted mean around any place, which is the kriging's external drift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocal.mapping.humidity import trusted_rh
from geocal.mapping.idw import Softening, interpolate
from geocal.mapping.intervals import Transform
from geocal.mapping.medians import median
from geocal.mapping.points import Points

# For each kind of weather: the most that it counts as differing from the median, and its unit.
WEATHER_SCALES = {"rh": (25, 100), "temperature": (10, 40)}


@dataclass(frozen=True)
class Pool:
    """One type's sensors, ready to be interpolated.

    Attributes
    ----------
    terms : numpy.ndarray
        Shaped (sensors, terms): each reading's root, then that times each weather's excess.
    trend_terms : numpy.ndarray
        Shaped (sensors, layers). They are pooled too, so that any trend can be taken out later.
    """

    sensors: Points
    terms: np.ndarray
    trend_terms: np.ndarray
    idw: tuple[float, int]
    softening: Softening

    @classmethod
    def of(
        cls,
        sensors: Points,
        trend_terms: np.ndarray,
        covariates: Sequence[str],
        transform: Transform,
        idw: tuple[float, int],
        softening: Softening,
    ) -> "Pool":
        terms = [root := transform.root(sensors.numbers("value"))]
        for name, (most, unit) in WEATHER_SCALES.items():
            if name == "rh" or name in covariates:
                values = sensors.numbers(name)
                values = trusted_rh(values, sensors.xy) if name == "rh" else values
                known = np.isfinite(values)
                excess = np.where(known, values - (median(values[known]) if known.any() else 0), 0)
                terms.append(root * np.clip(excess, -most, most) / unit)
        return cls(sensors, np.column_stack(terms), trend_terms, idw, softening)

    @property
    def level(self) -> float:
        return float(np.average(self.terms[:, 0], weights=self.sensors["weight"]))

    def at(self, targets: Points) -> Points:
        """The targets with the pooled `drift`, `raw`, `pooled_terms`, `spread` and distances.

        With no sensors the drift is a constant, which kriging ignores.
        """
        if not self.sensors.size:
            ones = np.ones(targets.size)
            drift = np.outer(ones, np.arange(self.terms.shape[1]) == 0)
            far = {"nearest_m": np.inf * ones, "spacing_m": np.inf * ones}
            far["pooled_terms"] = np.zeros((targets.size, self.trend_terms.shape[1]))
            return targets.assign(
                drift=drift, raw=np.nan * ones, spread=0 * ones, weight=ones, **far
            )
        terms = {f"term {n}": term for n, term in enumerate([*self.terms.T, *self.trend_terms.T])}
        raw = np.maximum(self.sensors.numbers("raw"), 0)
        layers = terms | {"raw": raw, "square": self.terms[:, 0] ** 2}
        weights = self.sensors["weight"], self.softening
        found = interpolate(self.sensors.tree, layers, targets.position, *self.idw, *weights)
        pooled = np.column_stack([found.values.pop(name) for name in terms])
        drift, pooled_terms = pooled[:, : self.terms.shape[1]], pooled[:, self.terms.shape[1] :]
        return targets.assign(
            drift=drift,
            pooled_terms=pooled_terms,
            spread=np.maximum(found.values.pop("square") - drift[:, 0] ** 2, 0),
            weight=found.weight,
            nearest_m=found.nearest_m,
            spacing_m=found.spacing_m,
            **found.values,
        )
