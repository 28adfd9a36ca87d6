"""The one cross-validation loop. It knows methods only by `fit` and `predict`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from geocal.errors import NothingToMap
from geocal.mapping.folds import Fold, folds
from geocal.mapping.method import Estimate, History, Method
from geocal.mapping.points import Points


def cross_validate(
    method: Method,
    sensors: Points,
    stations: Points,
    history: History,
    among: Sequence[Fold] | None = None,
) -> Estimate:
    """The estimate at each station, from a fit that saw its fold neither now nor in `history`.

    Flagged stations are predicted, and never learnt from. `among` replaces the usual folds.
    """
    held_out = Estimate.of(np.full(stations.size, np.nan))
    for fold in folds(stations["key"]) if among is None else among:
        hidden = fold.hides(stations["key"])
        shown = stations.rows(stations.usable & ~hidden)
        if shown.size and hidden.any():
            with suppress(NothingToMap):
                model = method.clone().fit(sensors, shown, replace(history, hidden=fold))
                for whole, part in zip(held_out, model.predict(stations.rows(hidden)), strict=True):
                    whole[hidden] = part
    return held_out
