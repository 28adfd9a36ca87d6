"""The priors of the common offset between the stations and the sensors.

Sensors may be right as they are, or wrong by any factor, and dust or fog can change that within an
hour. So each offset is either next to nothing or anything: a spike and a slab (Mitchell and
Beauchamp 1988). A normal prior that shrinks it by the same amount stands in for that mixture.
"""

from typing import NamedTuple

import numpy as np

from geocal.mapping.fusion.parameters import StationModel
from geocal.mapping.fusion.station_rows import StationRows
from geocal.mapping.intervals import MAD_TO_SD

# Evidence for the slab counts up to this logarithm of a likelihood ratio.
MOST_EVIDENCE = 25


class OffsetPriors(NamedTuple):
    """Standard deviations: of the `lasting` offset, then of the hourly ones in `Loadings.when`."""

    lasting: float
    newest: float
    usual: float
    unseen: float


def offset_priors(rows: StationRows, model: StationModel) -> OffsetPriors:
    """From how well the stations agree on an offset, and on its change in the newest hour."""
    departures, is_new = rows.sample.values[:, 0], rows.is_new
    lasting = departures if is_new.all() else departures[~is_new]
    paired = is_new & (rows.partner != np.arange(len(departures)))
    changes = (departures - departures[rows.partner])[paired]
    seen = np.average(np.minimum(rows.common**2, 1), weights=rows.sample.worth)
    return OffsetPriors(
        lasting=_offset_sd(np.median(lasting), lasting, model),
        newest=_offset_sd(_agreed_change(changes, rows.level_change), changes, model),
        usual=np.sqrt(model.offset_variance),
        unseen=np.sqrt(model.offset_variance + seen),
    )


def _offset_sd(agreed: float, differences: np.ndarray, model: StationModel) -> float:
    """The odds of the slab rise with how well the stations' `differences` agree on the offset."""
    count = max(len(differences), 1)
    scatter = MAD_TO_SD * np.median(abs(differences - np.median(differences))) if count > 1 else 0
    variance = (model.offset_sd**2 + (count - 1) * scatter**2) / count**2
    evidence = min(agreed**2 / variance / 2, MOST_EVIDENCE)
    odds = model.offset_odds * np.sqrt(variance) * np.exp(evidence)
    return np.sqrt(model.offset_variance + min(variance * odds, 1 + agreed**2))


def _agreed_change(changes: np.ndarray, level_change: float) -> float:
    """The median of the stations' changes against the sensors, with one more value in it.

    That is the part of the change which the sensors' own `level_change` explains. So a lone station
    cannot move the offset, unless it is the sensors that have moved.
    """
    median = np.median(changes) if len(changes) else 0
    if not median or np.isnan(level_change):
        return median
    explained = np.clip(-level_change / median, 0, 1)
    ordered = np.sort(np.append(changes, median * explained**2))
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return abs(middle).min()
