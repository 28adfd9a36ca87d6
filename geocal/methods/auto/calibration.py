"""One sensor type's calibration by the default method: pool, hold the contest, map."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geocal.calibration.corrections import trusted_rh
from geocal.calibration.pooled import Pools
from geocal.columns import Columns
from geocal.errors import TooFewPairs
from geocal.methods.auto.contest import CANDIDATES, Contest
from geocal.methods.base import Estimate
from geocal.neighbours import positions
from geocal.screening.neighbourhood import LEVEL_OFFSET
from geocal.screening.stations import is_local_site
from geocal.settings import MethodSettings
from geocal.surface.idw import Field, idw_field
from geocal.surface.interval import from_root, to_root, with_interval
from geocal.validation.folds import NONE_HIDDEN, Fold, folds


@dataclass(frozen=True)
class Voters:
    """Usable sensors, ready to be pooled.

    Attributes
    ----------
    terms : numpy.ndarray
        Shaped (terms, sensors): the reading on the root scale, with its gain taken out; then
        that times the sensor's excess of humidity, and of temperature if it is a covariate.
    """

    xy: np.ndarray
    raw: np.ndarray
    votes: np.ndarray
    terms: np.ndarray
    settings: MethodSettings

    @classmethod
    def of(cls, sensors: Columns, settings: MethodSettings) -> "Voters":
        """From a table with `value`, `raw`, `gain` and `vote`."""
        column = sensors.numbers
        root = to_root((column("value") + LEVEL_OFFSET) / column("gain") - LEVEL_OFFSET)
        terms = [root, root * _excess(trusted_rh(column("rh")), 25) / 100]
        if "temperature" in settings.covariates:
            terms.append(root * _excess(column("temperature"), 10) / 40)
        raw = np.maximum(column("raw"), 0)
        return cls(positions(sensors), raw, column("vote"), np.array(terms), settings)

    @property
    def level(self) -> float:
        return float(np.average(self.terms[0], weights=self.votes))

    def pool(self, targets: np.ndarray, *more_layers: np.ndarray) -> Field:
        """The raw readings, the further layers and then the terms, at the targets."""
        layers = np.vstack([self.raw, *more_layers, self.terms])
        power, neighbours = self.settings.idw_power, self.settings.idw_neighbours
        return idw_field(self.xy, layers, targets, power, neighbours, self.votes)

    def around(self, stations: Columns) -> tuple[Pools, Field]:
        xy = positions(stations)
        field = self.pool(xy)
        who = stations["key"], xy, is_local_site(stations)
        read = stations.numbers("value"), stations["witness"]
        return Pools(*who, *read, field.values[1:].T, field.spacing_m), field


def _excess(values: np.ndarray, most: float) -> np.ndarray:
    known = np.isfinite(values)
    usual = np.median(values[known]) if known.any() else 0
    return np.clip(np.where(known, values - usual, 0), -most, most)


class AutoCalibration:
    """`hold_contest(pools, fold)` fits pools, with `fold` hidden from the earlier hours too."""

    def __init__(
        self,
        sensors: Columns,
        stations: Columns,
        settings: MethodSettings,
        hold_contest: Callable[[Pools, Fold], Contest],
    ) -> None:
        self._settings = settings
        voters = Voters.of(sensors, settings)
        self._sensor_level = voters.level
        pools, field = voters.around(stations)
        paired = field.nearest_m <= settings.reach_m
        if not paired.any():
            raise TooFewPairs.none_in_reach()
        self._contest = contest = hold_contest(pools, NONE_HIDDEN)
        self._pairs = int((paired & ~contest.faulty).sum())

        fitted = _layers(contest, pools)[0]
        columns = {
            "sensor_value": field.values[0],
            "sensor_distance_m": field.nearest_m,
            "fitted_global": from_root(contest.intercept + pools.terms @ contest.slopes),
            "fitted_spatial": fitted,
        }
        self.at_stations = Columns(
            {name: np.where(paired, values, np.nan) for name, values in columns.items()}
        )
        self.faulty = contest.faulty

        layers = np.full((4, len(pools)), np.nan)
        for fold in folds(pools.keys):
            hidden = fold.hides(pools.keys)
            layers[:3, hidden] = _layers(hold_contest(pools[~hidden], fold), pools[hidden])
            layers[3, hidden] = field.values[0, hidden]
        self.held_out = Estimate(layers, field.support, field.nearest_m)

    def apply(
        self, sensors: Columns, targets: np.ndarray, age_hours: float
    ) -> tuple[Columns, Estimate]:
        contest, voters = self._contest, Voters.of(sensors, self._settings)
        factor = contest.factor(voters.xy)
        field = voters.pool(targets, factor)
        # Slopes across space are shrunk, but a change of the whole network since the stations
        # reported is real. It is taken out before the calibration and put back in full.
        change = voters.level / self._sensor_level
        own = contest.predict(voters.xy, voters.terms.T / change, factor, np.zeros(len(factor)))[0]
        terms = field.values[2:].T / change
        root, width = contest.predict(targets, terms, field.values[1], field.spacing_m)

        value = from_root(own * change)
        root_slope = contest.shares[0] + factor * contest.slopes[0]
        slope = root_slope * to_root(value) / voters.terms[0] / sensors["gain"]
        table = {
            "value": value,
            "intercept": value - slope * sensors["value"],
            "slope": slope,
            "global_value": from_root(contest.intercept + contest.slopes @ voters.terms),
        }
        layers = np.vstack([with_interval(root * change, width, age_hours), field.values[0]])
        estimate = Estimate(layers, field.support, field.nearest_m)
        return Columns(table), estimate

    def describe(self) -> dict[str, Any]:
        contest = self._contest
        # The global line is straight on the root scale; this is its tangent at the mean pool.
        pool = contest.pools.terms[:, 0].mean()
        root = contest.intercept + contest.slopes[0] * pool
        slope = float(contest.slopes[0] * root / pool)
        curve = contest.cv_curve if contest.bandwidth_m else {}
        return {
            "model": CANDIDATES[int(np.argmax(contest.shares))],
            "weights": dict(zip(CANDIDATES, contest.shares.round(4).tolist(), strict=True)),
            "bandwidth_m": contest.bandwidth_m,
            "pairs": self._pairs,
            "global": {
                "intercept": float(from_root(root) - slope * from_root(pool)),
                "slope": slope,
            },
            "anchoring": {"range_m": contest.kriging.range_m, "nugget": contest.kriging.nugget},
            "cv_curve": {"bandwidth_m": list(curve), "rmse": list(curve.values())},
        }


def _layers(contest: Contest, at: Pools) -> np.ndarray:
    return with_interval(*contest.predict(at.xy, at.terms, contest.factor(at.xy), at.spacing_m))
